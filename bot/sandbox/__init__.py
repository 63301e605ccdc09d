"""Internal: a local GitHub, for the demo and the tests."""

from bot.sandbox.github import GitHub
from bot.sandbox.refusal import Refusal
from bot.sandbox.state.actions import Job, Run
from bot.sandbox.state.checks import Check
from bot.sandbox.state.issues import Comment, Issue, Pull
from bot.sandbox.state.repository import Repository
from bot.sandbox.state.workflows import Input

__all__ = [
    "Check",
    "Comment",
    "GitHub",
    "Input",
    "Issue",
    "Job",
    "Pull",
    "Refusal",
    "Repository",
    "Run",
]
