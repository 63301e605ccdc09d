"""Onward channels, which re-release another channel's files unchanged, after the same checks."""
