"""Comparing two snapshots of a channel's refs, schedule and variables to find what is due."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal

from croniter import croniter
from packaging.version import Version

from bot.model import Model


class WatchState(Model):
    """A snapshot of a channel's refs, schedule and variables."""

    schema_version: Literal[1] = 1
    at: datetime
    heads: dict[str, dict[str, str]] = {}
    """Maps each source, keyed by its definition in the policy, to its refs and their commits."""
    schedule: str | None = None
    variables: dict[str, str] = {}


def moved_refs(before: WatchState, now: WatchState) -> set[str]:
    """Return the refs that are new or have moved. The refs of a newly added source are skipped."""
    known = {ref: sha for ref, (_, sha) in _owners(before).items()}
    return {
        ref
        for ref, (source, sha) in _owners(now).items()
        if (ref in known or source in before.heads) and known.get(ref) != sha
    }


def _owners(state: WatchState) -> dict[str, tuple[str, str]]:
    """Map each ref to its source and commit. If two sources have the ref, the first wins."""
    return {
        ref: (source, sha)
        for source, heads in reversed(state.heads.items())
        for ref, sha in heads.items()
    }


def fired_at(before: WatchState, now: WatchState) -> datetime | None:
    """Return when the schedule first fired between two snapshots, or None if it did not."""
    if now.schedule is None or now.schedule != before.schedule:
        return None
    due = next_time(now.schedule, before.at)
    return due if due <= now.at else None


def next_time(schedule: str, after: datetime) -> datetime:
    try:
        due: datetime = croniter(schedule, after).get_next(datetime)
    except ValueError:
        # A valid line may name a day that never comes, such as 30 February.
        return after + timedelta(days=36_500)
    return due


def has_newer(before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Tell if any variable's version has risen. A lower version, as after a yank, is ignored."""
    return any(name in before and Version(now[name]) > Version(before[name]) for name in now)
