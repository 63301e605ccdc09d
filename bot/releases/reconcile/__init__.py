"""Syncing the database with a release store. A hold or yank missing from either is restored."""
