"""Handles webhooks for new comments and reviews, which may hold commands. Edits are ignored."""

import re
from typing import Any

from gidgethub.routing import Router
from gidgethub.sansio import Event
from pydantic import AwareDatetime

from bot.github.threads import CommentKind
from bot.model import Model
from bot.work.keys import CommandKey
from handlers.commands.call import PREFIX, Call, TrackingClaim
from handlers.events.delivery import Delivery, Id, Number, Sha, UserPayload

_TRACKING = re.compile(r"<!-- wheelgate:tracking (\S+) -->")

router = Router()


class TextPayload(Model):
    id: Id
    body: str | None
    user: UserPayload | None


class CommentPayload(TextPayload):
    created_at: AwareDatetime


class ReviewPayload(TextPayload):
    commit_id: Sha | None
    submitted_at: AwareDatetime | None


class ReviewCommentPayload(CommentPayload):
    """An inline comment of a pull request review.

    Its webhook arrives when the review is submitted, but `created_at` is when it was drafted.
    """

    original_commit_id: Sha
    """The commit that the comment was written on. GitHub's `commit_id` changes with each push."""
    in_reply_to_id: Id | None = None


class IssuePayload(Model):
    number: Number
    body: str | None = None
    user: UserPayload | None = None
    pull_request: Any = None


@router.register("issue_comment", action="created")
async def commented(event: Event, delivery: Delivery) -> None:
    comment = CommentPayload.model_validate(event.data.get("comment"))
    if call := _call("comment", comment):
        issue = IssuePayload.model_validate(event.data.get("issue"))
        if (marker := _TRACKING.search(issue.body or "")) and issue.user:
            call = call.replace(tracked=TrackingClaim(channel=marker[1], by=issue.user.login))
        on_pull = issue.pull_request is not None
        _queue(delivery, call.replace(at=comment.created_at, issue=issue.number, on_pull=on_pull))


@router.register("pull_request_review", action="submitted")
async def reviewed(event: Event, delivery: Delivery) -> None:
    review = ReviewPayload.model_validate(event.data.get("review"))
    if call := _call("review", review):
        call = call.replace(at=review.submitted_at, reviewed=review.commit_id)
        _queue(delivery, _on_pull(event, call))


@router.register("pull_request_review_comment", action="created")
async def commented_in_review(event: Event, delivery: Delivery) -> None:
    comment = ReviewCommentPayload.model_validate(event.data.get("comment"))
    if call := _call("review_comment", comment):
        # A reply has its thread's commit, however old, so its time must tell which head was meant.
        commit = None if comment.in_reply_to_id else comment.original_commit_id
        _queue(delivery, _on_pull(event, call.replace(at=comment.created_at, reviewed=commit)))


def _call(kind: CommentKind, text: TextPayload) -> Call | None:
    """Turn a comment into a `Call` to queue. None if a bot wrote it or it has no `/wheelgate`."""
    if text.user is None or text.user.is_bot or not text.body or PREFIX not in text.body.lower():
        return None
    return Call(
        id=f"{kind}-{text.id}", actor=text.user.login, text=text.body, comment=text.id, kind=kind
    )


def _on_pull(event: Event, call: Call) -> Call:
    pull = IssuePayload.model_validate(event.data.get("pull_request"))
    return call.replace(issue=pull.number, on_pull=True)


def _queue(delivery: Delivery, call: Call) -> None:
    """Queue a comment's commands. Each issue has one queue, so comments run in order of arrival."""
    delivery.wake(CommandKey(delivery.repository, str(call.issue)), call.message())
