"""Onward channels, which take the releases of another: the same bytes, through the same checks."""
