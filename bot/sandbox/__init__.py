"""Internal: a local GitHub, for the demo and the tests."""

from bot.sandbox.github import GitHub
from bot.sandbox.state.actions import FakeRun

__all__ = ["FakeRun", "GitHub"]
