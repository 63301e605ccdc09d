"""A promotion, its states and the transitions between them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from bot.builds.model import Build
from bot.gate.terms import Terms
from bot.model import Model, Record, StateMachine
from bot.policy.cell import Cell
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
# `promote` queues anything that is not released. A receipt in the store outranks every other state.
_CLOSED: tuple[PromotionState, ...] = ("queued", "released")
TRANSITIONS: dict[PromotionState, tuple[PromotionState, ...]] = {
    "queued": get_args(PromotionState),
    "held": get_args(PromotionState),
    "waiting": get_args(PromotionState),
    "unapproved": (*_CLOSED, "withdrawn", "expired"),
    "withdrawn": _CLOSED,
    "refused": _CLOSED,
    "conflict": _CLOSED,
    "expired": _CLOSED,
    "shadow": _CLOSED,
    "released": (),
}
OPEN: tuple[PromotionState, ...] = ("queued", "held", "waiting")


class Decision(Model):
    """Who did something, when and why."""

    actor: str
    reason: str
    at: datetime


class Promotion(StateMachine):
    """Cells that passed together, on their way to the release store."""

    table = "app_promotion"
    transitions = TRANSITIONS

    schema_version: Literal[2] = 2
    id: str
    """Also its receipt's id."""
    repository: str
    channel: str
    build_id: str
    run_id: int
    store: str
    cells: tuple[Cell, ...]
    state: PromotionState
    created_at: datetime
    details: tuple[str, ...] = ()
    """Why it is in this state, in sentences."""
    approval: Decision | None = None
    receipt: Receipt | None = None
    yanked: Decision | None = None

    @property
    def released_at(self) -> datetime | None:
        return self.receipt.promoted_at if self.receipt else None

    @property
    def at(self) -> datetime:
        """When it was released, or else queued."""
        return self.released_at or self.created_at

    @property
    def is_yanked(self) -> bool:
        return self.yanked is not None


@dataclass(frozen=True)
class Released:
    """The event of a promotion's release. `handlers/work.py` lists its subscribers."""

    build: Build
    terms: Terms
    receipt: Receipt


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


class OfRef(Record):
    """The base of what is kept by workflow and ref."""

    repository: str
    channel: str
    workflow: str
    ref: str
    run_id: int
    at: datetime


class LastRelease(OfRef):
    """The latest promotion of one cell."""

    table = "app_last_release"
    python: str
    files: dict[str, str] = {}
    """Each name with its SHA-256."""
    tests: dict[str, int] = {}
    """How many ran on each family."""
