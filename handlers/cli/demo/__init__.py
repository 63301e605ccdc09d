"""Internal: `wheelgate demo`, and the rig that it shares with the tests."""
