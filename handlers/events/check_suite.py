"""`check_suite`: GitHub Actions ended a suite, which is to say a run."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.flows import keys
from bot.model import Model
from handlers.events.delivery import Delivery, Id, Sha

ECHO_SECONDS = 3
"""`workflow_run` usually tells the same, and more cheaply. It is given a head start."""

router = Router()


class App(Model):
    id: Id
    slug: str = ""


class Suite(Model):
    head_sha: Sha
    app: App


@router.register("check_suite", action="completed")
async def completed(event: Event, delivery: Delivery) -> None:
    suite = Suite.model_validate(event.data.get("check_suite"))
    if suite.app.slug == "github-actions":
        delivery.wake(keys.suite(delivery.repository, suite.head_sha), delay=ECHO_SECONDS)
