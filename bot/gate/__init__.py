"""Internal: from jobs and evidence to a verdict. No I/O."""
