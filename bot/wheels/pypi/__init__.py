"""Checks for what PyPI would refuse. They run before any upload, since none can be undone."""
