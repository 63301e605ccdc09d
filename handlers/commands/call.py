"""A comment, a review or a button press, as it waits in the mailbox."""

from typing import Literal

from pydantic import AwareDatetime

from bot.github.threads import CommentKind
from bot.model import Model
from bot.work.queue import Message

PREFIX = "/wheelgate"


class TrackingClaim(Model):
    """An issue's claim to be a channel's tracking issue. It holds only if the App wrote it."""

    channel: str
    by: str


class Call(Model):
    schema_version: Literal[1] = 1
    id: str
    """The same however often it is delivered."""
    actor: str
    text: str
    """The comment as it was first written, or the button's identifier."""

    comment: int | None = None
    kind: CommentKind = "comment"
    at: AwareDatetime | None = None
    reviewed: str | None = None
    """The commit that a review was written on. Without it, `at` tells which head was meant."""
    issue: int | None = None
    on_pull: bool = False
    tracked: TrackingClaim | None = None

    sha: str | None = None
    """The commit whose button was pressed."""
    check: str = ""
    """The external id of the button's check. Empty for "Re-run all checks"."""

    def message(self) -> Message:
        return {"call": self.model_dump(mode="json")}
