"""Payload types that webhook handlers share, and `Delivery`, which records the work to queue."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bot.model import Model
from bot.work.keys import Key
from bot.work.queue import Message, Wake

Id = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Number = Annotated[int, Field(strict=True, ge=1, lt=2**31)]
"""The number of an issue or pull request."""


class AppPayload(Model):
    id: Id
    slug: str = ""
    client_id: str | None = None

    def has_id(self, app_id: str) -> bool:
        """True if `app_id` is this App's numeric id or client id. The settings may hold either."""
        return app_id in (str(self.id), self.client_id)


class UserPayload(Model):
    login: str = Field(pattern=r"^[^/\x00]{1,100}$")
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


@dataclass
class Delivery:
    """A webhook delivery that is being handled. Its handler calls `wake` to queue work."""

    id: str
    repository: str
    """The repository's `owner/name`, in lower case."""
    app_id: str
    wake_up: Wake | None = None

    def wake(self, key: Key, message: Message | None = None, delay: float = 0) -> None:
        """Record the work that this webhook delivery queues, replacing any recorded before.

        The work carries the delivery's id, so a repeated delivery queues nothing new.
        """
        self.wake_up = Wake(key, message or {}, delay, self.id)
