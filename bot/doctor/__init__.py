"""Internal: what `wheelgate doctor` reads and finds."""
