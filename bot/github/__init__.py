"""Internal: the adapter for the GitHub REST API."""
