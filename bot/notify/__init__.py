"""Telling the receivers in the server's config what has happened in a channel."""
