"""Internal: the entry points. Each handler parses its input, calls `bot` and replies."""
