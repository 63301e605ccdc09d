"""Bringing the database and a release store into agreement. The stricter side wins."""
