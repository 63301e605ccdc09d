"""Announcing a channel's events to the receivers in the server's config."""
