"""Internal: recorded runs, replay and what-if."""
