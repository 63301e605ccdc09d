"""Internal: exports past runs as CSV, and replays them to show what a policy would have shipped."""
