"""The log of holds, resumes and discards in a release store."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from bot.index.ledger import read_record, update_record
from bot.model import Model
from bot.store.urls import open_store
from bot.wheels.layout import Destination

DECISIONS = "_wheelgate/decisions.json"


class DecisionRecord(Model):
    repository: str
    channel: str
    action: Literal["hold", "resume", "discard"]
    actor: str
    reason: str
    at: datetime
    run_id: int | None = None
    """The run that is discarded."""
    build_id: str | None = None

    @property
    def identity(self) -> tuple[object, ...]:
        """It leaves out the repository, whose name may change."""
        return self.channel, self.action, self.actor, self.reason, self.at, self.run_id


class DecisionLog(Model):
    schema_version: Literal[1] = 1
    records: tuple[DecisionRecord, ...] = ()
    """In the order of their arrival. A resume ends the holds before it, whatever their times."""


def read_decisions(destination: Destination) -> Sequence[DecisionRecord]:
    log, _ = read_record(open_store(destination.home), DECISIONS, DecisionLog)
    return log.records if log else ()


def add_decisions(
    destination: Destination, records: Sequence[DecisionRecord]
) -> Sequence[DecisionRecord]:
    """Append those that the log lacks, and return all that it has."""

    def appended(log: DecisionLog) -> DecisionLog:
        known = {each.identity for each in log.records}
        new = {each.identity: each for each in records if each.identity not in known}
        return log.replace(records=(*log.records, *new.values()))

    return update_record(open_store(destination.home), DECISIONS, DecisionLog, appended).records


def standing_holds(records: Iterable[DecisionRecord], channel: str) -> list[DecisionRecord]:
    """The holds that no resume has ended, of a channel's records and those of its former names."""
    holds: list[DecisionRecord] = []
    for each in records:
        if each.action == "hold":
            holds.append(each)
        elif each.action == "resume":
            holds = [hold for hold in holds if each.channel not in (channel, hold.channel)]
    return list({(hold.actor, hold.reason, hold.at): hold for hold in holds}.values())
