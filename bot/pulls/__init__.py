"""Internal: building and checking pull requests and merge groups."""
