"""Routes a verified webhook event to its handler, which decides what work to queue."""

from collections.abc import Awaitable, Callable

from gidgethub.routing import Router
from gidgethub.sansio import Event
from pydantic import ValidationError

from bot.config import ServerConfig
from bot.errors import BadInput, first_problem
from bot.model import Model
from bot.policy.values import RepositorySlug
from bot.work.queue import Wake
from handlers.events import checks, comments, pull_request, push, runs
from handlers.events.delivery import Delivery, Id

_SERVED = Router(push.router, runs.router, checks.router, pull_request.router, comments.router)
_OTHERS = push.router
"""The handlers for repositories outside the server's config. A policy may watch their refs."""


class _Repository(Model):
    full_name: RepositorySlug
    id: Id | None = None


class _Envelope(Model):
    action: str | None = None
    repository: _Repository | None = None


async def route(
    event: Event,
    config: ServerConfig,
    app_id: str,
    served_as: Callable[[int], Awaitable[str | None]] | None = None,
) -> Wake | None:
    """Return the work to queue for a webhook event, if any. Raise BadInput if it is malformed.

    `served_as` maps a repository's id to its name in the config, which differs after a rename.
    """
    try:
        envelope = _Envelope.model_validate(event.data)
        if envelope.repository is None:
            return None
        name, repository_id = envelope.repository.full_name.lower(), envelope.repository.id
        if served_as and repository_id and not config.served(name):
            name = await served_as(repository_id) or name
        delivery = Delivery(event.delivery_id, name, app_id)
        await (_SERVED if config.served(delivery.repository) else _OTHERS).dispatch(event, delivery)
    except ValidationError as error:
        raise BadInput(f"This is not a {event.event} event: {first_problem(error)}.") from None
    return delivery.wake_up
