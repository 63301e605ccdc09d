"""Internal: a local GitHub, for the demo and the tests."""
