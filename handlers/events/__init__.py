"""Internal: handlers of GitHub's webhook events. Each turns a payload into queued work."""
