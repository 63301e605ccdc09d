"""Polling a promotion that waits for a dependency, without repeating all its other checks.

This only ever keeps a promotion waiting. Once anything has changed, every check is made again.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.builds import policies
from bot.builds.model import Build
from bot.index.needs import Awaited
from bot.releases.model import Promotion
from bot.work.context import Context

FULL_CHECK = timedelta(minutes=30)
"""How often the run and the staged files of a promotion that waits are read again."""


@dataclass(frozen=True)
class _LastCheck:
    at: datetime
    inputs: object
    awaited: Awaited


_last_checks: dict[tuple[str, str], _LastCheck] = {}
"""By store and promotion. Another process, or this one after a restart, makes a full check."""


async def remember(context: Context, build: Build, promotion: Promotion, awaited: Awaited) -> None:
    check = _LastCheck(context.now(), await _inputs(context, build, promotion), awaited)
    for key in [key for key, each in _last_checks.items() if not _is_recent(each, check.at)]:
        del _last_checks[key]
    _last_checks[promotion.store, promotion.id] = check


async def still_waits(context: Context, build: Build, promotion: Promotion) -> bool:
    """True if the indexes still lack what the last full check waited for."""
    key = promotion.store, promotion.id
    if not (last := _last_checks.pop(key, None)) or promotion.state != "waiting":
        return False
    same = last.inputs == await _inputs(context, build, promotion)
    if same and _is_recent(last, context.now()) and await context.blocking(last.awaited.lasts):
        _last_checks[key] = last
        return True
    return False


def _is_recent(check: _LastCheck, now: datetime) -> bool:
    return timedelta() <= now - check.at < FULL_CHECK


async def _inputs(context: Context, build: Build, promotion: Promotion) -> object:
    current = await policies.required(context, build.repository, afresh=False)
    return current.sha256, current.info.policy_error, build.run, promotion.approval
