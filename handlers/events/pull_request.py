"""Handles the webhooks for a pull request or merge group that was opened, changed or closed."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.model import Model
from bot.work.keys import CommitKey, PullKey
from handlers.events.delivery import Delivery, Number, Sha

ACTIONS = ("opened", "reopened", "synchronize", "closed", "edited", "labeled", "unlabeled")
GONE_SECONDS = 2
"""The delay before a destroyed merge group is read, since its branch may outlive the event."""

router = Router()


class HeadPayload(Model):
    sha: Sha


class PullPayload(Model):
    number: Number
    head: HeadPayload


class GroupPayload(Model):
    head_sha: Sha
    head_ref: str


@router.register("pull_request")
async def pull_changed(event: Event, delivery: Delivery) -> None:
    if event.data.get("action") in ACTIONS:
        pull = PullPayload.model_validate(event.data.get("pull_request"))
        delivery.wake(PullKey(delivery.repository, pull.number), {"sha": pull.head.sha})


@router.register("merge_group")
async def group_changed(event: Event, delivery: Delivery) -> None:
    group = GroupPayload.model_validate(event.data.get("merge_group"))
    delivery.wake(
        CommitKey(delivery.repository, group.head_sha),
        {"queue": group.head_ref.removeprefix("refs/heads/")},
        delay=GONE_SECONDS if event.data.get("action") == "destroyed" else 0,
    )
