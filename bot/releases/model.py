"""A promotion, its states and the transitions between them."""

from datetime import datetime
from typing import Literal

from bot.gate.terms import CellKey
from bot.model import Model
from bot.wheels.receipt import Receipt

PromotionState = Literal[
    "queued",
    "held",  # the channel is on hold
    "waiting",  # for a dependency that another pipeline publishes
    "unapproved",  # needs a maintainer's `promote`
    "withdrawn",  # the run no longer passes; it is queued again if it does
    "refused",  # by today's policy, or by a check of the files
    "conflict",  # the release has one of its file names with other bytes
    "expired",
    "shadow",  # it would have shipped
    "released",
]
OPEN: tuple[PromotionState, ...] = ("queued", "held", "waiting")


class Decision(Model):
    """Who did something, when and why."""

    actor: str
    reason: str
    at: datetime


class Promotion(Model):
    """Cells that passed together, on their way to the release store."""

    schema_version: Literal[1] = 1
    id: str
    """Also its receipt's id."""
    repository: str
    channel: str
    build_id: str
    run_id: int
    store: str
    cells: tuple[CellKey, ...]
    state: PromotionState
    created_at: datetime
    details: tuple[str, ...] = ()
    """Why it is in this state, in sentences."""
    approval: Decision | None = None
    receipt: Receipt | None = None
    yanked: Decision | None = None


PROMOTION_STATES: dict[PromotionState, str] = {
    "queued": "being promoted",
    "held": "on hold",
    "waiting": "waiting for a dependency",
    "unapproved": "waiting for a maintainer",
    "withdrawn": "withdrawn",
    "refused": "refused",
    "conflict": "in conflict with the release",
    "expired": "expired",
    "shadow": "would be released",
    "released": "released",
}
