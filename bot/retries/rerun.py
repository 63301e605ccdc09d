"""Asking GitHub for one more attempt, once, and paying for it from the day's budget."""

from collections.abc import Callable, Sequence

from bot.builds.model import Build
from bot.db.notes import Kind
from bot.errors import Unavailable
from bot.github import actions
from bot.github.errors import GitHubRefused, Unanswered
from bot.model import Model
from bot.retries.decisions import NextAttempt, RetryCase
from bot.retries.model import Rerun
from bot.work.context import Context


class BudgetUnit(Model):
    """One numbered job of a channel's day. Whoever stores it first has it."""

    holder: str


BUDGET = Kind("retry-ticket", BudgetUnit, keep_days=2)


async def spend_budget(context: Context, case: RetryCase, jobs: Sequence[str]) -> list[str]:
    """The jobs that the day's budget covers. A job's next try is paid for once."""
    build, notes = case.build, context.db.notes
    day = f"{build.repository}/{build.channel}/{context.now():%Y-%m-%d}"
    tickets = await notes.all(BUDGET, day) if jobs else {}
    holders = {ticket.holder for ticket in tickets.values()}
    free = (str(n) for n in range(case.rules.per_day) if str(n) not in tickets)
    paid = []
    for job in jobs:
        holder = f"{build.id} {sum(job in each.jobs for each in case.done)} {job}"
        while holder not in holders and (number := next(free, None)):
            if await notes.add(BUDGET, day, number, BudgetUnit(holder=holder)):
                holders.add(holder)
        if holder in holders:
            paid.append(job)
    return paid


async def start_attempt(context: Context, case: RetryCase, attempt: NextAttempt) -> str | None:
    """GitHub's refusal, if it refuses.

    The re-run is recorded before it is asked for, so that no receipt can be written without it.
    """
    build, rerun, done = case.build, attempt.rerun, case.done
    github = await context.github(build.repository)

    async def record(
        reruns: Sequence[Rerun], unless: Callable[[Build], bool] = lambda _: False
    ) -> Build:
        return await context.db.builds.change(
            build.id, lambda now: now if unless(now) else now.with_reruns(reruns)
        )

    def told_to_stop(now: Build) -> bool:
        return (now.stopped, now.retry_requests) != (build.stopped, build.retry_requests)

    if told_to_stop(await record([*done, rerun], unless=told_to_stop)):
        raise Unavailable(f"A command came for run {case.run.id} while it was being retried.")
    try:
        if attempt.job_id is None:
            await actions.rerun_failed(github, case.run.id)
        else:
            await actions.rerun_job(github, attempt.job_id)
    except Unanswered:
        raise
    except Unavailable:
        await record(build.reruns)
        raise
    except GitHubRefused as error:
        run = await actions.get_run(github, case.run.id)
        if run and run.attempt > case.run.attempt:
            # Someone else was quicker, or an earlier call whose answer was lost.
            await record(build.reruns)
            return None
        await record(done)
        return str(error)
    await record([*done, rerun.replace(accepted=True)])
    return None
