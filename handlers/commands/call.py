"""Defines `Call`, the work-queue message that asks for slash commands to be run."""

from typing import Literal

from pydantic import AwareDatetime

from bot.github.threads import CommentKind
from bot.model import Model
from bot.work.queue import Message

PREFIX = "/wheelgate"


class TrackingClaim(Model):
    """The channel that an issue's body says it tracks, and the login of the issue's author.

    Anyone can write such a body, so it is trusted only if the author is the App.
    """

    channel: str
    by: str


class Call(Model):
    """A comment, review or button press that may hold slash commands."""

    schema_version: Literal[1] = 1
    id: str
    """Identifies the comment or button press. A redelivered webhook has the same id."""
    actor: str
    text: str
    """The comment as it was first written, or the button's identifier."""

    comment: int | None = None
    kind: CommentKind = "comment"
    at: AwareDatetime | None = None
    reviewed: str | None = None
    """For a review, the commit that it was written on.

    If None, the commands apply to the commit that was the pull request's head at time `at`.
    """
    issue: int | None = None
    on_pull: bool = False
    tracked: TrackingClaim | None = None

    sha: str | None = None
    """For a button press, the commit that the button's check belongs to."""
    check: str = ""
    """The external id of the button's check. Empty for "Re-run all checks"."""

    def message(self) -> Message:
        return {"call": self.model_dump(mode="json")}
