"""A promotion, its states and the transitions between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from bot import words
from bot.builds.model import Build
from bot.files import MIB
from bot.gate.terms import Terms
from bot.model import Model, Record, StateMachine
from bot.policy.cell import Cell
from bot.policy.model import Policy
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt

PromotionState = Literal[
    "queued",
    "held",  # the channel is on hold
    "waiting",  # for a dependency that another pipeline publishes
    "testing",  # an onward channel's own run has yet to pass
    "paused",  # the policy on the default branch does not load
    "unapproved",  # needs a maintainer's `promote`
    "withdrawn",  # the run no longer passes; it is queued again if it does
    "refused",  # by today's policy, or by a check of the files
    "conflict",  # the release has one of its file names with other bytes
    "expired",
    "shadow",  # it would have shipped
    "discarded",  # by a person, for good
    "publishing",  # its draft is in the store, or is about to be
    "yanked",  # before it was finished. One that was finished stays `released`
    "released",
]
BEGUN: tuple[PromotionState, ...] = ("publishing", "yanked", "released")
WAITING: tuple[PromotionState, ...] = ("queued", "held", "waiting", "testing", "paused")
OPEN: tuple[PromotionState, ...] = (*WAITING, "publishing")
_STOPPED: tuple[PromotionState, ...] = ("withdrawn", "refused", "conflict", "expired", "shadow")
DISCARDABLE: tuple[PromotionState, ...] = (*WAITING, "unapproved", *_STOPPED)
# A draft or a receipt in the store outranks every other state.
_IN_STORE: tuple[PromotionState, ...] = ("publishing", "released")
TRANSITIONS: dict[PromotionState, tuple[PromotionState, ...]] = {
    **dict.fromkeys(WAITING, (*DISCARDABLE, "discarded", *_IN_STORE)),
    **dict.fromkeys(_STOPPED, ("queued", "discarded", *_IN_STORE)),
    "unapproved": ("queued", "withdrawn", "expired", "discarded", *_IN_STORE),
    "discarded": _IN_STORE,
    # It is queued again only if it stopped before its draft.
    "publishing": ("released", "yanked", "queued"),
    "yanked": _IN_STORE,
    "released": (),
}


OWN_ACTOR = "wheelgate"
"""The actor of automatic decisions."""


class Decision(Model):
    """Who did something, when and why."""

    actor: str
    reason: str
    at: datetime

    @staticmethod
    def of(record: Model) -> "Decision":
        return Decision.model_validate(record, from_attributes=True)


class Hold(Decision):
    later: tuple[Decision, ...] = ()
    """Further holds of the same channel. A resume ends only those that it has read."""

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return Decision(actor=self.actor, reason=self.reason, at=self.at), *self.later

    @staticmethod
    def from_all(decisions: Iterable[Decision]) -> "Hold | None":
        found = list(decisions)
        return Hold(**vars(found[0]), later=tuple(found[1:])) if found else None


@dataclass(frozen=True)
class ChannelStore:
    """A channel with its release store."""

    repository: str
    channel: str
    destination: Destination
    others: frozenset[str] = frozenset()
    """The other channels that share its records. Records under unknown names are its own."""

    @property
    def store(self) -> str:
        return self.destination.store


def channels_of(policy: Policy, store: str) -> list[str]:
    """The channels that release to a store."""
    return [name for name, channel in policy.channels.items() if channel.release == store]


def present_names(policy: Policy, channel: str, store: str) -> list[str]:
    """Today's possible names for a channel that released to a store, and may be renamed."""
    if channel in (names := channels_of(policy, store)) or not names:
        return [channel]
    return [*names, channel] if channel in policy.channels else names


def with_later(policy: Policy, channel: str) -> list[str]:
    """A channel, and those that take its releases, directly or not."""
    return [channel, *(name for name in policy.channels if channel in policy.upstream(name))]


class Repair(Model):
    """What one sweep put back on a channel's pages."""

    at: datetime
    links: int
    marks: int
    files: tuple[str, ...]
    """The first of their names."""

    @property
    def summary(self) -> str:
        counts = (self.links, "link"), (self.marks, "yank mark")
        what = " and ".join(words.count(*count) for count in counts if count[0])
        return f"Corrected {what} on the pages, such as that of {self.files[0]}."


class RetentionReport(Model):
    """What a channel's latest pass under `release_days` deleted or, in shadow mode, would."""

    at: datetime
    release_days: int
    shadow: bool = False
    releases: tuple[str, ...] = ()
    files: int = 0
    size: int = 0
    names: tuple[str, ...] = ()
    """The first of the files."""
    unexamined: int = 0
    """Further old releases. Shadow mode reads only one batch."""
    error: str | None = None

    @property
    def summary(self) -> str:
        if self.error:
            return f"Old releases are not being removed. {self.error}"
        more = f" {words.count(self.unexamined, 'older release')} would be looked at next."
        return (
            f"{'Would delete' if self.shadow else 'Deleted'} {words.count(self.files, 'file')} "
            f"({self.size / MIB:,.1f} MiB) of {words.count(len(self.releases), 'release')} older "
            f"than {words.count(self.release_days, 'day')}.{more if self.unexamined else ''}"
        )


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
    """Public sentences that say why it is in this state."""
    approval: Decision | None = None
    receipt: Receipt | None = None
    yanked: Decision | None = None
    discarded: Decision | None = None
    source_id: str | None = None
    """In an onward channel, the receipt that it takes. `run_id` is then that one's."""
    suite_id: str | None = None
    """The id of the build that tests it there, if the channel has workflows."""

    def as_released(self, receipt: Receipt) -> Self:
        """The promotion in state `released`, with its receipt's cells, which lack excluded ones."""
        receipt = receipt.replace(repository=self.repository)
        cells = tuple(map(Cell.of, receipt.cells))
        return self.replace(state="released", details=(), receipt=receipt, cells=cells)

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
    destination: Destination
    old_news: bool = False
    """The release is only being copied from the store. Nothing should start because of it."""


PROMOTION_STATES: dict[PromotionState, str] = {
    "queued": "being promoted",
    "held": "on hold",
    "waiting": "waiting for a dependency",
    "testing": "waiting for its tests",
    "paused": "waiting for a valid policy",
    "unapproved": "waiting for a maintainer",
    "withdrawn": "withdrawn",
    "refused": "refused",
    "conflict": "in conflict with the release",
    "expired": "expired",
    "shadow": "would be released",
    "discarded": "discarded",
    "publishing": "being published",
    "yanked": "yanked before it was finished",
    "released": "released",
}


class OfRef(Record):
    """The base of records that are keyed by workflow and ref."""

    repository: str
    channel: str
    workflow: str
    ref: str
    run_id: int
    at: datetime


class LastRelease(OfRef):
    """The latest promotion of one cell."""

    table = "app_cell_release"
    python: str
    variant: str = ""
    """The cell's platform and further axes. Empty in an older row, whose cell had no axes."""
    files: dict[str, str] = {}
    """Each name with its SHA-256."""
    tests: dict[str, int] = {}
    """How many ran on each family."""
    receipt_id: str = ""
    """Empty in an older row."""
