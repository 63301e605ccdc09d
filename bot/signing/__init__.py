"""A signed SLSA verification summary for each receipt."""
