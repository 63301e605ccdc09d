"""Handles `check_suite` and `check_run` webhooks: pushes, finished runs and button presses."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.github.pulls import QUEUE
from bot.model import Model
from bot.work.keys import CommandKey, CommitKey, PullKey, PullsKey, SuiteKey
from handlers.commands.call import Call
from handlers.events.delivery import AppPayload, Delivery, Number, Sha, UserPayload

ECHO_SECONDS = 3
"""How long to wait before handling a completed check suite.

A `workflow_run` event usually reports the same run by then, and is cheaper to handle.
"""

router = Router()


class PullNumber(Model):
    number: Number


class SuitePayload(Model):
    head_sha: Sha
    head_branch: str | None = None
    pull_requests: tuple[PullNumber, ...] = ()
    app: AppPayload


class CheckPayload(Model):
    head_sha: Sha
    external_id: str | None = None
    app: AppPayload


class ButtonPayload(Model):
    identifier: str


@router.register("check_suite", action="completed")
async def completed(event: Event, delivery: Delivery) -> None:
    suite = SuitePayload.model_validate(event.data.get("check_suite"))
    if suite.app.slug == "github-actions":
        delivery.wake(SuiteKey(delivery.repository, suite.head_sha), delay=ECHO_SECONDS)


@router.register("check_suite", action="requested")
async def requested(event: Event, delivery: Delivery) -> None:
    suite = SuitePayload.model_validate(event.data.get("check_suite"))
    repository = delivery.repository
    if not suite.app.has_id(delivery.app_id):
        return
    on_default = suite.head_branch == event.data["repository"].get("default_branch")
    if suite.head_branch and suite.head_branch.startswith(QUEUE):
        delivery.wake(CommitKey(repository, suite.head_sha), {"queue": suite.head_branch})
    elif on_default or len(suite.pull_requests) > 1:
        delivery.wake(PullsKey(repository))
    elif suite.pull_requests:
        delivery.wake(PullKey(repository, suite.pull_requests[0].number))


@router.register("check_suite", action="rerequested")
async def rerequested(event: Event, delivery: Delivery) -> None:
    suite = SuitePayload.model_validate(event.data.get("check_suite"))
    if suite.app.has_id(delivery.app_id):
        _press(event, delivery, "retry", suite.head_sha)


@router.register("check_run", action="rerequested")
@router.register("check_run", action="requested_action")
async def pressed(event: Event, delivery: Delivery) -> None:
    check = CheckPayload.model_validate(event.data.get("check_run"))
    if check.app.has_id(delivery.app_id) and check.external_id:
        verb = "retry"
        if event.data["action"] == "requested_action":
            verb = ButtonPayload.model_validate(event.data.get("requested_action")).identifier
        _press(event, delivery, verb, check.head_sha, check.external_id)


def _press(event: Event, delivery: Delivery, verb: str, sha: str, check: str = "") -> None:
    """Queue a button press as a command. An empty `check` means all checks of the commit."""
    actor = UserPayload.model_validate(event.data.get("sender")).login
    call = Call(id=f"press-{delivery.id}", actor=actor, text=verb, sha=sha, check=check)
    delivery.wake(CommandKey(delivery.repository, sha), call.message())
