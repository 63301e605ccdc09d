"""Internal: a verdict in words. No I/O."""
