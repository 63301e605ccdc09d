"""Internal: watching refs, and starting and dispatching their runs."""
