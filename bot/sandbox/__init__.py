"""Internal: a local GitHub, for the demo and the tests."""

from bot.sandbox.github import GitHub
from bot.sandbox.refusal import Refusal
from bot.sandbox.state.actions import FakeJob, FakeRun
from bot.sandbox.state.checks import FakeCheck
from bot.sandbox.state.issues import FakeComment, FakeIssue, FakePull
from bot.sandbox.state.repository import FakeRepo
from bot.sandbox.state.workflows import FakeInput

__all__ = [
    "FakeCheck",
    "FakeComment",
    "FakeInput",
    "FakeIssue",
    "FakeJob",
    "FakePull",
    "FakeRepo",
    "FakeRun",
    "GitHub",
    "Refusal",
]
