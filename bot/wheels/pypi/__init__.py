"""What PyPI would refuse, found before the first upload. An upload cannot be undone."""
