"""The stored form of a comment, review or button press that may hold commands."""

from typing import Literal

from pydantic import AwareDatetime

from bot.github.threads import CommentKind
from bot.model import Model
from bot.work.queue import Message

PREFIX = "/wheelgate"


class TrackingClaim(Model):
    """The channel in an issue's tracking marker, and its author. Only the App's is trusted."""

    channel: str
    by: str


class Call(Model):
    schema_version: Literal[1] = 1
    id: str
    """Identifies the comment or press, and is the same in a repeated delivery."""
    actor: str
    text: str
    """The comment as it was first written, or the button's identifier."""

    comment: int | None = None
    kind: CommentKind = "comment"
    at: AwareDatetime | None = None
    reviewed: str | None = None
    """The commit that a review was written on. If None, the head at the time `at` is meant."""
    issue: int | None = None
    on_pull: bool = False
    tracked: TrackingClaim | None = None

    sha: str | None = None
    """The commit whose button was pressed."""
    check: str = ""
    """The external id of the button's check. Empty for "Re-run all checks"."""

    def message(self) -> Message:
        return {"call": self.model_dump(mode="json")}
