"""Internal: why jobs fail, and running them again."""
