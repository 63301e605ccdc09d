"""Internal: GitHub's events, by subject. Each turns a payload into a wake-up."""
