"""Internal: `wheelgate demo`, and the local server setup that it shares with the tests."""
