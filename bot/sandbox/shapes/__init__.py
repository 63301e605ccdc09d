"""Renders the fake GitHub's objects as the JSON of API responses and webhooks."""
