"""Internal: turning a passing verdict into a release, holding channels and yanking releases."""
