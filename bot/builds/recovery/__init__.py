"""Recognising runs after the database was lost, and repositories after a rename."""
