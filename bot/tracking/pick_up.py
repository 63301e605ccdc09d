"""Restoring runs after a database loss, and failing the checks of those that cannot be."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from bot import markdown as md
from bot.builds import policies
from bot.builds.adopt import adopt
from bot.builds.checks import CheckId, CheckKind, fail_check, id_in_checks
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.builds.recovery.copies import copies_in
from bot.builds.recovery.recover import recover
from bot.builds.recovery.restore import restore_runs, store_policy_at, tie_by_id, unknown_runs
from bot.builds.recovery.titles import id_of, is_dispatched
from bot.builds.sources import heads_of, matrix_refs
from bot.builds.start import Trigger, plan_builds
from bot.builds.streams import observer
from bot.errors import BadInput
from bot.gate.facts import Run
from bot.github.checks import Check
from bot.policy.plan import Selection
from bot.work.context import Context
from bot.work.keys import READ, RECHECK, CommitKey, PickUpKey, PullsKey, RunKey
from bot.work.queue import Messages, Wake


async def pick_up(context: Context, key: PickUpKey, messages: Messages) -> None:
    repository, login = key.repository, await context.app.login()
    current = await policies.in_force(context, repository)
    listed = [Run.model_validate(message["run"]) for message in messages]
    if current is None or not (runs := await unknown_runs(context, repository, listed)):
        return
    checks = await restore_runs(context, repository, runs)
    first_release = await context.db.promotions.earliest(repository=repository)
    for run in _since_first_served(runs, checks, first_release):
        if observer(current.policy, run):
            await recover(context, repository, run)
            await adopt(context, repository, run)
            await context.wake(Wake(RunKey(repository, run.id), READ))
    ours = [run for run in runs if is_dispatched(run, login)]
    uncopied = (run for run in ours if not any(copies_in(check.text) for check in checks[run.id]))
    untied = await unknown_runs(context, repository, uncopied)
    await _match_by_planning(context, current, untied, checks)
    for run in await unknown_runs(context, repository, runs):
        for check in (check for check in checks[run.id] if not check.completed):
            await _fail_lost_check(context, repository, run, check)
    if await unknown_runs(context, repository, ours):
        # A fork's build runs on the default branch, and its checks are on the pull request.
        await context.wake(Wake(PullsKey(repository), RECHECK))


def _since_first_served(
    runs: Sequence[Run], checks: Mapping[int, Sequence[Check]], first_release: datetime | None
) -> list[Run]:
    """Keep the runs that have a check, or that ended after wheelgate's first check or release."""
    begun = [check.started_at for listed in checks.values() for check in listed]
    first = min(filter(None, [*begun, first_release]), default=None)
    return [run for run in runs if checks[run.id] or (first and run.updated_at >= first)]


async def _match_by_planning(
    context: Context, current: InForce, runs: Sequence[Run], checks: Mapping[int, Sequence[Check]]
) -> None:
    """Match unknown runs to builds by re-planning the matrix at their commit and comparing ids.

    An id hashes the whole plan, so a customised build or a pull request's build never matches.
    """
    repository, planned = current.repository, dict[str, list[Build]]()
    local = context.config.repositories[repository].policy
    for run in runs:
        in_check = id_in_checks(checks[run.id])
        if not id_of(run, in_check) or run.head_branch != current.info.default_branch:
            continue
        frozen = (
            current.sha256 if local else await store_policy_at(context, repository, run.head_sha)
        )
        if frozen is None:
            continue
        if frozen not in planned:
            then = replace(current, policy=await policies.stored(context.db, frozen), sha256=frozen)
            planned[frozen] = await _whole_matrix(context, then)
        dated = (build.replace(created_at=run.created_at) for build in planned[frozen])
        await tie_by_id(context, dated, run, in_check)


async def _whole_matrix(context: Context, current: InForce) -> list[Build]:
    """Plan every build of the channels that dispatch runs, at their sources' current commits."""
    builds, policy = [], current.policy
    for name, channel in policy.channels.items():
        if (kind := next((on for on in channel.on if on != "pull_request"), None)) is None:
            continue
        found: set[str] = set()
        for source in channel.sources:
            with suppress(BadInput):
                found.update(await heads_of(context, current.repository, policy.sources[source]))
        for ref in matrix_refs(policy, channel, found):
            with suppress(BadInput):
                request = Selection(refs=[ref])
                builds += await plan_builds(context, current, name, request, Trigger(kind))
    return builds


async def _fail_lost_check(context: Context, repository: str, run: Run, check: Check) -> None:
    """Fail the pending check of a run whose build was lost and cannot be restored.

    A pull request's check is not failed, but queued to be written again.
    """
    about = CheckId.parse(check.external_id)
    if about is None or about.kind != CheckKind.BUILD:
        await context.wake(Wake(CommitKey(repository, run.head_sha), READ))
        return
    summary = (
        f"{md.link(f'Run {run.id}', run.url)} is not in wheelgate's database, which was lost or "
        "restored, and what it was to build, or under which policy, can no longer be told. It is "
        "not judged, and nothing of it ships. Start a new build with "
        f"{md.code('wheelgate build --again --channel NAME --ref REF')} or "
        f"{md.code('/wheelgate build')}."
    )
    await fail_check(context, repository, check, "Lost with the database", summary)
