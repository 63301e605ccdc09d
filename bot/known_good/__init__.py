"""Known-good indexes: for each GPU family, a package index of the staged builds that passed."""
