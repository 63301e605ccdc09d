"""Internal: the dashboard, rendered on the server."""
