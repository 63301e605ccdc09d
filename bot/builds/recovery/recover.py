"""Restoring one run's database row after the database was lost or restored from a backup."""

from collections.abc import Sequence
from functools import partial

from bot.builds.adopt import awaiting_dispatch, new_observed
from bot.builds.checks import id_in_checks, read_checks
from bot.builds.model import Build, StandIn
from bot.builds.purposes import read_unwanted
from bot.builds.reading import OTHER_ATTEMPTS, OtherAttempts
from bot.builds.recovery.restore import restore_runs
from bot.builds.recovery.titles import is_dispatched
from bot.gate.facts import Run
from bot.github.checks import Check
from bot.work.context import Context


async def recover(context: Context, repository: str, run: Run) -> None:
    """Restore what the database lacks about a run: its database row, and what each re-run was for.

    If both are stored already, GitHub is not called.
    """
    stored = partial(context.db.runs.first, repository=repository, run_id=run.id)
    known = await stored()
    if known is None:
        await _recover_record(context, repository, run)
    elif isinstance(known, StandIn) and not known.run:
        await restore_runs(context, repository, [run])
    if run.attempt > 1 and isinstance(build := await stored(), Build):
        await recover_reruns(context, build, run)


async def _recover_record(context: Context, repository: str, run: Run) -> None:
    """Restore a run's database row from its checks or title, or else add a placeholder."""
    is_ours = is_dispatched(run, await context.app.login())
    if observed := await new_observed(context, repository, run):
        checks = await restore_runs(context, repository, [run])
        if stand_in := _stand_in(observed, checks[run.id]):
            await context.db.runs.add(stand_in)
    elif is_ours and not await awaiting_dispatch(context, repository, run):
        await restore_runs(context, repository, [run])


async def as_observed(context: Context, repository: str, run: Run) -> Build | None:
    """Like `new_observed`, but return a StandIn if a check shows that the run's build was lost."""
    if (observed := await new_observed(context, repository, run)) is None:
        return None
    checks = await read_checks(context, repository, run.head_sha)
    return _stand_in(observed, [check for check in checks if check.links_to(run.id)]) or observed


def _stand_in(observed: Build, checks: Sequence[Check]) -> StandIn | None:
    """Create a placeholder build for an observed run that has a check but no database row."""
    if lost := id_in_checks(checks):
        return StandIn(**vars(observed) | {"id": lost, "branch_sha": None, "stand_in": True})
    return None


async def recover_reruns(context: Context, build: Build, run: Run) -> None:
    """Fetch and store the jobs re-run as a side effect, for each attempt the retry log lacks."""
    repository, notes = build.repository, context.db.notes
    stored = await notes.get(OTHER_ATTEMPTS, repository, str(run.id)) or OtherAttempts()
    known = stored.unwanted | build.retry_log.unwanted
    if attempts := [number for number in range(2, run.attempt + 1) if number not in known]:
        github, login = await context.github(repository), await context.app.login()
        found = await read_unwanted(github, run, attempts, lambda who: who == login, context.app.id)
        note = OtherAttempts(unwanted=stored.unwanted | found)
        await notes.put(OTHER_ATTEMPTS, repository, str(run.id), note)
