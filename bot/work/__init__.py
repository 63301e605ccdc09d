"""Internal: typed keys, the inbox, timers and the engine."""
