"""Syncing the database with a release store. A hold or yank that only one of them has is kept."""
