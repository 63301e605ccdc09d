"""`check_suite`: a commit was pushed, its checks are to run again, or an Actions run ended."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.github.pulls import QUEUE
from bot.model import Model
from bot.work.keys import CommitKey, PullKey, PullsKey, SuiteKey
from handlers.events.check_run import press
from handlers.events.delivery import AppPayload, Delivery, Number, Sha

ECHO_SECONDS = 3
"""`workflow_run` usually tells the same, and more cheaply. It is given a head start."""

router = Router()


class PullNumber(Model):
    number: Number


class SuitePayload(Model):
    head_sha: Sha
    head_branch: str | None = None
    pull_requests: tuple[PullNumber, ...] = ()
    app: AppPayload


@router.register("check_suite", action="completed")
async def completed(event: Event, delivery: Delivery) -> None:
    suite = SuitePayload.model_validate(event.data.get("check_suite"))
    if suite.app.slug == "github-actions":
        delivery.wake(SuiteKey(delivery.repository, suite.head_sha), delay=ECHO_SECONDS)


@router.register("check_suite", action="requested")
async def requested(event: Event, delivery: Delivery) -> None:
    suite, repository = (
        SuitePayload.model_validate(event.data.get("check_suite")),
        delivery.repository,
    )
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
        press(event, delivery, "retry", suite.head_sha)
