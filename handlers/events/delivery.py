"""Payload types that events share, and the `Delivery` on which a handler sets its wake-up."""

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
        """True if `app_id` is its numeric id or its client id. Either may be configured."""
        return app_id in (str(self.id), self.client_id)


class UserPayload(Model):
    login: str = Field(pattern=r"^[^/\x00]{1,100}$")
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


@dataclass
class Delivery:
    id: str
    repository: str
    """The repository's `owner/name`, in lower case."""
    app_id: str
    wake_up: Wake | None = None

    def wake(self, key: Key, message: Message | None = None, delay: float = 0) -> None:
        """Set the one key to wake. The wake-up has the delivery's id, so a repeat does nothing."""
        self.wake_up = Wake(key, message or {}, delay, self.id)
