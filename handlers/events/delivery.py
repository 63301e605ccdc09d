"""What an event's handler is given, and how it answers."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bot.db.work import Message, Wake

Id = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


@dataclass
class Delivery:
    id: str
    repository: str
    """In lower case."""
    app_id: str
    wake_up: Wake | None = None

    def wake(self, key: str, message: Message | None = None, delay: float = 0) -> None:
        """A delivery wakes one key. It is stored under its id, so a repeat does nothing."""
        self.wake_up = Wake(key, message or {}, delay, self.id)
