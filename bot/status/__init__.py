"""Internal: what the dashboard, /status.json and the tracking issue show."""
