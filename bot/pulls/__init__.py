"""Internal: pull requests and merge groups."""
