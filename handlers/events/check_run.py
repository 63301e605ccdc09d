"""`check_run`: someone pressed a button on one of our checks, or GitHub's own Re-run."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.model import Model
from bot.work.keys import CommandKey
from handlers.commands.call import Call
from handlers.events.delivery import AppPayload, Delivery, Sha, UserPayload

router = Router()


class CheckPayload(Model):
    head_sha: Sha
    external_id: str | None = None
    app: AppPayload


class ButtonPayload(Model):
    identifier: str


@router.register("check_run", action="rerequested")
@router.register("check_run", action="requested_action")
async def pressed(event: Event, delivery: Delivery) -> None:
    check = CheckPayload.model_validate(event.data.get("check_run"))
    if check.app.has_id(delivery.app_id) and check.external_id:
        verb = "retry"
        if event.data["action"] == "requested_action":
            verb = ButtonPayload.model_validate(event.data.get("requested_action")).identifier
        press(event, delivery, verb, check.head_sha, check.external_id)


def press(event: Event, delivery: Delivery, verb: str, sha: str, check: str = "") -> None:
    """A button is a command. Without `check` it is for all checks of the commit."""
    actor = UserPayload.model_validate(event.data.get("sender")).login
    call = Call(id=f"press-{delivery.id}", actor=actor, text=verb, sha=sha, check=check)
    delivery.wake(CommandKey(delivery.repository, sha), call.message())
