"""Internal: diagnosing why jobs failed, and re-running them."""
