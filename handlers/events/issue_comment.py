"""`issue_comment`: a person's new comment may hold commands. An edit never does."""

import re
from typing import Any

from gidgethub.routing import Router
from gidgethub.sansio import Event
from pydantic import AwareDatetime

from bot.model import Model
from bot.work.keys import CommandKey
from handlers.commands.call import PREFIX, Call, TrackingClaim
from handlers.events.delivery import Delivery, Id, Number, UserPayload

_TRACKING = re.compile(r"<!-- wheelgate:tracking (\S+) -->")

router = Router()


class CommentPayload(Model):
    id: Id
    body: str
    user: UserPayload | None
    created_at: AwareDatetime


class IssuePayload(Model):
    number: Number
    body: str | None = None
    user: UserPayload | None = None
    pull_request: Any = None


@router.register("issue_comment", action="created")
async def created(event: Event, delivery: Delivery) -> None:
    comment = CommentPayload.model_validate(event.data.get("comment"))
    if comment.user is None or comment.user.is_bot or PREFIX not in comment.body.lower():
        return
    issue = IssuePayload.model_validate(event.data.get("issue"))
    marker = _TRACKING.search(issue.body or "")
    call = Call(
        id=f"comment-{comment.id}",
        actor=comment.user.login,
        text=comment.body,
        at=comment.created_at,
        comment=comment.id,
        issue=issue.number,
        on_pull=issue.pull_request is not None,
        tracked=TrackingClaim(channel=marker[1], by=issue.user.login)
        if marker and issue.user
        else None,
    )
    delivery.wake(CommandKey(delivery.repository, str(issue.number)), call.message())
