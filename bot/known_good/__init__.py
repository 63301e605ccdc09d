"""For each family, an index of the staged builds that passed on it."""
