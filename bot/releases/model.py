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
"""The actor name recorded for decisions that wheelgate makes by itself."""


class Decision(Model):
    """Who did something, when and why."""

    actor: str
    reason: str
    at: datetime

    @staticmethod
    def of(record: Model) -> "Decision":
        return Decision.model_validate(record, from_attributes=True)


class Hold(Decision):
    """The decision that put a channel on hold."""

    later: tuple[Decision, ...] = ()
    """Further holds placed on a held channel. A resume lifts only those that came before it."""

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
    """The other channels that keep their receipts and decisions in the same folder.

    A record with any other channel name belongs to this channel, which may have been renamed.
    """

    @property
    def store(self) -> str:
        return self.destination.store


def channels_of(policy: Policy, store: str) -> list[str]:
    """List the channels that release to a store."""
    return [name for name, channel in policy.channels.items() if channel.release == store]


def present_names(policy: Policy, channel: str, store: str) -> list[str]:
    """Return the names that a channel may have today, given its earlier name and release store."""
    if channel in (names := channels_of(policy, store)) or not names:
        return [channel]
    return [*names, channel] if channel in policy.channels else names


def with_downstream(policy: Policy, channel: str) -> list[str]:
    """Return a channel's name, then those of all the onward channels downstream of it."""
    return [channel, *(name for name in policy.channels if channel in policy.upstream(name))]


class Repair(Model):
    """A count of the links and yank marks that one sweep corrected on a channel's index pages."""

    at: datetime
    links: int
    marks: int
    files: tuple[str, ...]
    """The names of the first few files whose links were corrected."""

    @property
    def summary(self) -> str:
        counts = (self.links, "link"), (self.marks, "yank mark")
        what = " and ".join(words.count(*count) for count in counts if count[0])
        return f"Corrected {what} on the pages, such as that of {self.files[0]}."


class RetentionReport(Model):
    """What a channel's latest `release_days` clean-up deleted, or would delete in shadow mode."""

    at: datetime
    release_days: int
    shadow: bool = False
    releases: tuple[str, ...] = ()
    files: int = 0
    size: int = 0
    names: tuple[str, ...] = ()
    """The names of the first few deleted files."""
    unexamined: int = 0
    """How many more old releases were not examined, since shadow mode reads only one batch."""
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
    """The release of cells that passed together, and its progress from `queued` to `released`."""

    table = "app_promotion"
    transitions = TRANSITIONS

    schema_version: Literal[2] = 2
    id: str
    """The promotion's id, which is also the id of its receipt."""
    repository: str
    channel: str
    build_id: str
    run_id: int
    store: str
    cells: tuple[Cell, ...]
    state: PromotionState
    created_at: datetime
    details: tuple[str, ...] = ()
    """Sentences that explain the promotion's state. They are shown publicly."""
    approval: Decision | None = None
    receipt: Receipt | None = None
    yanked: Decision | None = None
    discarded: Decision | None = None
    source_id: str | None = None
    """In an onward channel, the id of the upstream receipt. `run_id` is then that receipt's run."""
    suite_id: str | None = None
    """The id of the build that tests the release for an onward channel, if that runs tests."""

    def as_released(self, receipt: Receipt) -> Self:
        """Return a copy in state `released`, with only the cells that the receipt has."""
        receipt = receipt.replace(repository=self.repository)
        cells = tuple(map(Cell.of, receipt.cells))
        return self.replace(state="released", details=(), receipt=receipt, cells=cells)

    @property
    def released_at(self) -> datetime | None:
        return self.receipt.promoted_at if self.receipt else None

    @property
    def at(self) -> datetime:
        """When the promotion was released or, if it has not been, when it was queued."""
        return self.released_at or self.created_at

    @property
    def state_text(self) -> str:
        """The state as shown to users, such as "on hold" or "released, but yanked"."""
        is_withdrawn = self.yanked and self.state != "yanked"
        return PROMOTION_STATES[self.state] + (", but yanked" if is_withdrawn else "")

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
    """True if the release is old and is only being recorded, so subscribers must start no work."""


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
    """A base class for database rows that are keyed by channel, workflow and ref."""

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
    """The cell's platform and extra axes. Empty in rows from versions that had no such axes."""
    files: dict[str, str] = {}
    """The SHA-256 of each released file, by file name."""
    tests: dict[str, int] = {}
    """How many tests ran, by family."""
    receipt_id: str = ""
    """The id of the release's receipt. Empty in rows written by older versions."""
