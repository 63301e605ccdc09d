"""Internal: one module per GitHub event. Each turns a payload into a wake-up."""
