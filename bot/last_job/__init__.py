"""A release with no server: the run's last job judges the run, and hands on its files."""
