"""The log of holds, resumes and discards in a release store.

Anyone may read the log, so each record's actor and reason are encrypted. Nothing that wheelgate
decides depends on them.
"""

import json
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Literal, Self

from cryptography.fernet import Fernet, InvalidToken
from pydantic import field_validator

from bot.index.ledger import read_record, update_record
from bot.model import Model
from bot.policy.model import Policy
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt

DECISIONS = "_wheelgate/decisions.json"
UNKNOWN_ACTOR, UNKNOWN_REASON = "Someone", "The reason is encrypted with another key of the App."


def cipher_of(private_key: str) -> Fernet:
    """Derive the decision log's cipher from the App's PEM key, ignoring its line endings."""
    secret = f"wheelgate decisions {''.join(private_key.split())}"
    return Fernet(urlsafe_b64encode(sha256(secret.encode()).digest()))


class DecisionRecord(Model):
    """A hold, resume, discard or cancel, as the store's decision log has it."""

    repository: str
    channel: str
    action: Literal["hold", "resume", "discard", "cancel"]
    """What was decided. `cancel` stops a run's unreleased files in this channel.

    `discard` also keeps the run's releases from onward channels and from `wheelgate fetch`.
    """
    actor: str
    reason: str
    at: datetime
    run_id: int | None = None
    """The run that is discarded or cancelled."""
    build_id: str | None = None
    encrypted: str | None = None
    """A Fernet token of the actor and the reason, which are then empty."""

    @property
    def identity(self) -> tuple[object, ...]:
        """The fields that identify a decision. The repository may be renamed, so it is omitted."""
        return self.channel, self.action, self.actor, self.reason, self.at, self.run_id

    def encrypt(self, cipher: Fernet | None) -> Self:
        if cipher is None or self.encrypted:
            return self
        token = cipher.encrypt(json.dumps([self.actor, self.reason]).encode())
        return self.replace(actor="", reason="", encrypted=token.decode())

    def decrypt(self, cipher: Fernet | None) -> Self:
        if cipher is None or not self.encrypted:
            return self
        try:
            actor, reason = json.loads(cipher.decrypt(self.encrypted.encode()))
        except InvalidToken:
            actor, reason = UNKNOWN_ACTOR, UNKNOWN_REASON
        return self.replace(actor=actor, reason=reason, encrypted=None)


class ChannelStops(Model):
    """The holds and discards that block a channel's releases, including upstream channels'."""

    repository: str
    channel: str
    records: tuple[DecisionRecord, ...]
    seen: int
    """How many records the decision log had when this summary was written."""


class DecisionLog(Model):
    schema_version: Literal[1] = 1
    records: tuple[DecisionRecord, ...] = ()
    """The decisions in order of arrival. A resume ends the holds before it, whatever their `at`."""
    stops: tuple[ChannelStops, ...] = ()
    """For each channel, the holds and discards that block it, with those of upstream channels.

    `wheelgate fetch` needs this summary, since it can read neither the policy nor upstream stores.
    """

    @field_validator("records")
    @classmethod
    def _mark_cancels(cls, records: Sequence[DecisionRecord]) -> tuple[DecisionRecord, ...]:
        """Convert to cancels the records that older versions of wheelgate logged as discards."""
        return tuple(
            r.replace(action="cancel") if r.run_id and r.reason == f"Cancelled by {r.actor}." else r
            for r in records
        )


def read_decisions(
    destination: Destination, cipher: Fernet | None = None
) -> Sequence[DecisionRecord]:
    log, _ = read_record(open_store(destination.home), DECISIONS, DecisionLog)
    return [record.decrypt(cipher) for record in log.records] if log else ()


def add_decisions(
    destination: Destination, records: Sequence[DecisionRecord], cipher: Fernet | None
) -> Sequence[DecisionRecord]:
    """Append new records to the decision log, and return the whole log, decrypted.

    Any plain-text records are encrypted too. With no cipher the records are stored in plain text,
    so they must be public already.
    """

    def appended(log: DecisionLog) -> DecisionLog:
        known = {record.decrypt(cipher).identity for record in log.records}
        new = {record.identity: record for record in records if record.identity not in known}
        return log.replace(records=tuple(r.encrypt(cipher) for r in (*log.records, *new.values())))

    log = update_record(open_store(destination.home), DECISIONS, DecisionLog, appended)
    return [record.decrypt(cipher) for record in log.records]


def sharing_records(policy: Policy, channel: str) -> frozenset[str]:
    """Name the other channels that keep their records in the same store folder as `channel`."""
    homes = {name: c.destination.home for name, c in policy.channels.items() if c.release}
    return frozenset(name for name in homes if homes[name] == homes[channel]) - {channel}


def of_channel(
    records: Iterable[DecisionRecord], names: Collection[str], others: Collection[str]
) -> list[DecisionRecord]:
    """Select one channel's decisions: the repository's records, except the `others` channels'.

    `names` are the repository's current and former names. Selecting by exclusion keeps the records
    that the channel made under a former name.
    """
    return [r for r in records if r.repository.lower() in names and r.channel not in others]


def standing_holds(records: Iterable[DecisionRecord], channel: str) -> list[DecisionRecord]:
    """Return the holds that no resume has ended, given all of one channel's decision records.

    A resume ends the holds that come before it in the log. So no two clocks are compared, and a
    hold that the store has not seen yet cannot be lost.
    """
    holds: list[DecisionRecord] = []
    for record in records:
        if record.action == "hold":
            holds.append(record)
        elif record.action == "resume":
            holds = [hold for hold in holds if record.channel not in (channel, hold.channel)]
    # After a change of key, the database has added a readable copy of each hold that it knew.
    readable = {hold.at for hold in holds if hold.reason != UNKNOWN_REASON}
    holds = [hold for hold in holds if hold.reason != UNKNOWN_REASON or hold.at not in readable]
    return list({(hold.actor, hold.reason, hold.at): hold for hold in holds}.values())


def write_stops(policy: Policy, channel: str, names: Sequence[str]) -> None:
    """Write into a channel's decision log the holds and discards that `wheelgate fetch` obeys.

    They include those of upstream channels, and are written for each channel that shares the log.
    `names` are the repository's name and then its former names.
    """
    others = sharing_records(policy, channel)
    here = [name for name in policy.channels if name == channel or name in others]

    def listed(log: DecisionLog) -> DecisionLog:
        # The other logs are read after this one, so a writer with a stale view loses the swap.
        def of(name: str) -> list[DecisionRecord]:
            where = policy.channels[name].destination
            records = log.records if name in here else read_decisions(where)
            return _in_force(of_channel(records, names, sharing_records(policy, name)), name)

        ours = [
            ChannelStops(
                repository=names[0],
                channel=name,
                records=tuple(r for source in (name, *policy.upstream(name)) for r in of(source)),
                seen=len(log.records),
            )
            for name in here
        ]
        if log == DecisionLog() and not any(entry.records for entry in ours):
            return log
        entries = [*ours, *(entry for entry in log.stops if entry.repository not in names)]
        return log.replace(stops=tuple(sorted(entries, key=lambda entry: entry.repository)))

    store = open_store(policy.channels[channel].destination.home)
    update_record(store, DECISIONS, DecisionLog, listed)


def what_stops(log: DecisionLog, receipt: Receipt) -> DecisionRecord | None:
    """Return the decision that forbids fetching a release: its run's discard, or else a hold."""
    key = receipt.repository.lower(), receipt.channel
    # If its channel or repository was renamed since, any entry may be the one that is meant.
    entries = [e for e in log.stops if (e.repository, e.channel) == key] or log.stops
    way = [receipt.channel, *(origin.channel for origin in receipt.origins)]
    later = log.records[min((entry.seen for entry in entries), default=0) :]
    found = [record for entry in entries for record in entry.records]
    found += [r for name in way for r in _in_force([r for r in later if r.channel == name], name)]
    discards = [r for r in found if r.action == "discard" and r.run_id == receipt.run_id]
    return next(iter(discards or [record for record in found if record.action == "hold"]), None)


def _in_force(records: Sequence[DecisionRecord], channel: str) -> list[DecisionRecord]:
    """Return a channel's active holds and its discards, with actors and reasons blanked."""
    found = [*standing_holds(records, channel), *(r for r in records if r.action == "discard")]
    return [r.replace(channel=channel, actor="", reason="", encrypted=None) for r in found]
