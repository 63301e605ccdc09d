"""Removing old releases from a store, under `release_days`."""
