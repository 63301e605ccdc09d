"""Internal: from a policy file to planned cells. No I/O."""
