"""Internal: the durable work queue, with its keys, timers, scheduler and engine."""
