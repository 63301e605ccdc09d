"""Polling a promotion that waits for a dependency, without repeating all its other checks.

The shortcut can only keep a promotion waiting. Once anything has changed, every check is made
again.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.builds import policies
from bot.gate.terms import Terms
from bot.index.needs import PagesRead, UnmetNeeds
from bot.releases import holds
from bot.releases.model import Promotion
from bot.work.context import Context

FULL_CHECK = timedelta(hours=2)
"""How often a waiting promotion's run and staged files are read again."""


@dataclass(frozen=True)
class _LastCheck:
    at: datetime
    until: datetime
    inputs: object
    awaited: UnmetNeeds

    def is_fresh(self, now: datetime) -> bool:
        return self.at <= now < self.until


_last_checks: dict[tuple[str, str], _LastCheck] = {}
"""The last full check of each waiting promotion, by store and promotion id.

It is only in memory, so another process, or this one after a restart, makes a full check.
"""


async def remember(
    context: Context, promotion: Promotion, frozen: Terms, awaited: UnmetNeeds
) -> None:
    now, inputs = context.now(), await _inputs(context, promotion)
    left = timedelta(days=frozen.channel.staging_days) - (now - promotion.created_at)
    for key in [key for key, last in _last_checks.items() if not last.is_fresh(now)]:
        del _last_checks[key]
    check = _LastCheck(now, now + min(left, FULL_CHECK), inputs, awaited)
    _last_checks[promotion.store, promotion.id] = check


async def still_waits(context: Context, promotion: Promotion, read: PagesRead) -> bool:
    """Tell if a waiting promotion's dependencies are still missing, so no full check is needed."""
    last = _last_checks.pop(key := (promotion.store, promotion.id), None)
    if not (last and promotion.state == "waiting" and last.is_fresh(context.now())):
        return False
    same = last.inputs == await _inputs(context, promotion)
    if same and await context.blocking(last.awaited.is_unchanged, read):
        _last_checks[key] = last
        return True
    return False


async def _inputs(context: Context, promotion: Promotion) -> object:
    """Return the policy, hold and approval state whose change forces a promotion's full check.

    The verdict is not included, since a new verdict updates the promotion directly.
    """
    current = await policies.required(context, promotion.repository, afresh=False)
    hold = await holds.hold_of(context.db, promotion.repository, promotion.channel)
    return current.sha256, current.info.policy_error, hold, promotion.approval
