"""Internal: the durable work. Each flow reads afresh, decides and acts, and can be repeated."""
