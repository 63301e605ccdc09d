"""Requesting a re-run from GitHub, and charging it to the daily retry budget."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from bot.builds.model import Build
from bot.errors import Unavailable
from bot.github import actions
from bot.github.errors import GitHubRefused, Unanswered
from bot.model import Record
from bot.retries.attempts import NextAttempt
from bot.retries.decisions import RetryCase
from bot.retries.model import Rerun
from bot.work.context import Context


class BudgetUnit(Record):
    """One retry charged to a channel's daily budget. The table's key keeps `number` unique."""

    table = "app_retry_budget"
    repository: str
    channel: str
    day: str
    number: int
    holder: str
    """What the retry was spent on: the build's id, the job's re-run count and the job's key."""


async def spend_budget(
    context: Context, case: RetryCase, jobs: Sequence[str], *, all_or_none: bool = False
) -> list[str]:
    """Charge each job's next re-run to the daily retry budget, and return the jobs it covers."""
    build, units = case.build, context.db.records(BudgetUnit)
    day: dict[str, Any] = {"repository": build.repository, "channel": build.channel}
    day["day"] = f"{context.now():%Y-%m-%d}"
    spent = {unit.number: unit.holder for unit in await units.find(**day)} if jobs else {}
    holders = set(spent.values())
    free = (number for number in range(case.rules.per_day) if number not in spent)
    tries = Counter(job for rerun in case.done for job in {*rerun.jobs, *rerun.automatic})
    due = {job: f"{build.id} {tries[job]} {job}" for job in jobs}
    if all_or_none and len(spent) + len(set(due.values()) - holders) > case.rules.per_day:
        return []
    paid = []
    for job, holder in due.items():
        while holder not in holders and (number := next(free, None)) is not None:
            if await units.add(BudgetUnit(**day, number=number, holder=holder)):
                holders.add(holder)
        if holder in holders:
            paid.append(job)
    return paid


async def start_attempt(context: Context, case: RetryCase, attempt: NextAttempt) -> str | None:
    """Ask GitHub for a re-run. Return its error message if it refuses, or else None.

    The re-run is stored first, so that a release's receipt cannot omit it.
    """
    build, rerun, done = case.build, attempt.rerun, case.done
    github = await context.github(build.repository)

    def begin(now: Build) -> Build:
        cancelled = bool(now.cancellation) != bool(build.cancellation)
        if cancelled or now.retry_log.requests != build.retry_log.requests:
            raise Unavailable(f"A command came for run {case.run.id} while it was being retried.")
        return now.with_retry_log(reruns=(*done, rerun))

    async def record(*reruns: Rerun) -> None:
        await context.db.builds.change(build.id, lambda now: now.with_retry_log(reruns=reruns))

    await context.db.builds.change(build.id, begin)
    try:
        if attempt.job_id is None:
            await actions.rerun_failed(github, case.run.id)
        else:
            await actions.rerun_job(github, attempt.job_id)
    except Unanswered:
        raise
    except Unavailable:
        await record(*build.retry_log.reruns)
        raise
    except GitHubRefused as error:
        run = await actions.get_run(github, case.run.id)
        if run and run.attempt > case.run.attempt:
            # Someone else was quicker, or an earlier call whose answer was lost.
            await record(*build.retry_log.reruns)
            return None
        await record(*done)
        return str(error)
    await record(*done, rerun.replace(accepted=True))
    return None
