"""Internal: from a verdict that passed to a release, and holds and yanks."""
