"""Checks for files that PyPI would refuse, run beforehand since an upload cannot be undone."""
