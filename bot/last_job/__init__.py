"""`wheelgate gate`: a run's last job judges the run and outputs its files, with no server."""
