"""Internal: parsing and checking a policy file, and planning its cells and runs. No I/O."""
