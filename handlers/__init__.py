"""Internal: every way in. A handler parses, calls `bot` and answers."""
