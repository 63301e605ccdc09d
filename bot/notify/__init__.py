"""Announces releases and other channel events to the configured webhook and Slack receivers."""
