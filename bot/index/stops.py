"""Telling `fetch`, through one store's log, of the holds and discards on a release's whole way."""

from collections.abc import Sequence

from bot.index.decisions import (
    DECISIONS,
    ChannelStops,
    DecisionLog,
    DecisionRecord,
    of_channel,
    read_decisions,
    sharing_records,
    standing_holds,
)
from bot.index.ledger import update_record
from bot.policy.model import Policy
from bot.store.urls import open_store
from bot.wheels.receipt import Receipt


def write_stops(policy: Policy, channel: str, names: Sequence[str]) -> None:
    """List what is in force for each channel that shares this channel's log.

    `names` are the repository's name and then its former ones.
    """
    here = [x for x in policy.channels if x == channel or x in sharing_records(policy, channel)]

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
                records=tuple(r for each in (name, *policy.upstream(name)) for r in of(each)),
                seen=len(log.records),
            )
            for name in here
        ]
        if log == DecisionLog() and not any(each.records for each in ours):
            return log
        entries = [*ours, *(each for each in log.stops if each.repository not in names)]
        return log.replace(stops=tuple(sorted(entries, key=lambda each: each.repository)))

    store = open_store(policy.channels[channel].destination.home)
    update_record(store, DECISIONS, DecisionLog, listed)


def what_stops(log: DecisionLog, receipt: Receipt) -> DecisionRecord | None:
    """The discard of a release's run, or else a hold of a channel on its way."""
    key = receipt.repository.lower(), receipt.channel
    # If its channel or repository was renamed since, any entry may be the one that is meant.
    entries = [e for e in log.stops if (e.repository, e.channel) == key] or log.stops
    way = [receipt.channel, *(each.channel for each in receipt.origins)]
    later = log.records[min((each.seen for each in entries), default=0) :]
    found = [record for each in entries for record in each.records]
    found += [r for name in way for r in _in_force([r for r in later if r.channel == name], name)]
    discards = [r for r in found if r.action == "discard" and r.run_id == receipt.run_id]
    return next(iter(discards or [each for each in found if each.action == "hold"]), None)


def _in_force(records: Sequence[DecisionRecord], channel: str) -> list[DecisionRecord]:
    """A channel's standing holds and its discards, without actors and reasons."""
    found = [*standing_holds(records, channel), *(r for r in records if r.action == "discard")]
    return [each.replace(channel=channel, actor="", reason="", encrypted=None) for each in found]
