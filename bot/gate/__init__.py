"""Internal: the rules that turn a run's jobs and test evidence into a verdict. No I/O."""
