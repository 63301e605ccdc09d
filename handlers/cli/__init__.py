"""Internal: the `wheelgate` command."""
