"""Restoring the database rows of runs that a lost or restored database lacks.

A row comes from the copy in the run's check. Without one, the run is matched to a planned build
by the id in its check or title.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

from bot.builds import policies
from bot.builds.checks import id_in_checks, read_checks
from bot.builds.model import Build, RunRecord
from bot.builds.policies import TEXTS, PolicyText
from bot.builds.recovery.copies import copies_in
from bot.builds.recovery.renames import is_own
from bot.builds.recovery.titles import id_of, is_earlier_run_of
from bot.errors import BadInput
from bot.gate.facts import Run
from bot.github import git
from bot.github.checks import Check
from bot.logs import log
from bot.policy.load import DEFAULT_PATH, policy_hash
from bot.work.context import Context
from bot.work.keys import READ, CommitKey, PickUpKey, RunKey
from bot.work.queue import Transaction, Wake

LOOK_BACK = timedelta(days=3)
"""How far back GitHub's runs are listed when looking for unknown ones."""


def pick_up_once(repository: str, run: Run) -> Wake:
    """Return the work-queue item that restores a run which the database lacks, at most once."""
    message = {"run": run.model_dump(mode="json")}
    return Wake(PickUpKey(repository), message, id=f"pick-up:{repository}:{run.id}")


async def unknown_runs(context: Context, repository: str, runs: Iterable[Run]) -> list[Run]:
    listed = {run.id: run for run in runs}
    rows = await context.db.runs.columns("run_id", repository=repository, run_id=list(listed))
    known = {row.run_id for row in rows}
    return [run for run in listed.values() if run.id not in known]


async def restore_runs(
    context: Context, repository: str, runs: Sequence[Run]
) -> dict[int, list[Check]]:
    """Restore the missing rows of these runs where possible. Returns their checks by run id."""
    found: dict[int, list[Check]] = {run.id: [] for run in runs}
    copied: set[int | None] = set()
    for sha in dict.fromkeys(run.head_sha for run in runs):
        for check in reversed(await read_checks(context, repository, sha)):
            copies = copies_in(check.text)
            held = {copy.run_id for copy in copies} & found.keys()
            if held - copied:
                await restore_copies(context, repository, copies)
                copied |= held
            for run_id in (key for key in found if key in held or check.links_to(key)):
                found[run_id].append(check)
    uncopied = (run for run in runs if run.id not in copied)
    for run in await unknown_runs(context, repository, uncopied):
        in_check = id_in_checks(found[run.id])
        if build_id := id_of(run, in_check):
            # A queued build may have that id under another name of the repository.
            waiting = await context.db.runs.find(repository=repository, id=build_id)
            waiting = waiting or await context.db.runs.find(repository=repository, state="queued")
            await tie_by_id(context, waiting, run, in_check)
    return found


async def tie_by_id(
    context: Context, builds: Iterable[RunRecord], run: Run, in_check: str | None
) -> None:
    """Attach a run to the build that its check or title names, if that is among `builds`."""
    login = await context.app.login()
    for build in builds:
        if not build.run_id and is_earlier_run_of(build, run, in_check, login):
            sent = build.dispatch.replace(sent_at=run.created_at)
            tied = build.replace(state="running", run_id=run.id, dispatch=sent, error=None)
            await _store(context, tied)


async def restore_copies(context: Context, repository: str, copies: Iterable[RunRecord]) -> None:
    """Put the rows that were backed up in checks into the database, where it lacks them.

    A row is skipped if its frozen policy cannot be found.
    """
    for copy in copies:
        known = await context.db.runs.first(repository=repository, run_id=copy.run_id)
        if known and (copy.is_stand_in or not known.is_stand_in):
            continue
        await policies.in_force(context, repository)
        # This records a former name that only the copy may show. Build ids depend on the name.
        await is_own(context, repository, copy.repository)
        if copy.branch_sha and not await context.db.notes.get(TEXTS, copy.policy_sha256):
            await store_policy_at(context, repository, copy.branch_sha, copy.policy_sha256)
        if await context.db.notes.get(TEXTS, copy.policy_sha256):
            await _store(context, copy.replace(repository=repository))


async def store_policy_at(
    context: Context, repository: str, sha: str, wanted: str | None = None
) -> str | None:
    """Store the policy file at commit `sha`, and return the policy's hash.

    Returns None if the policy is missing or invalid, or its hash is not `wanted`. The hash is
    compared before parsing, since a run's frozen policy is loaded without limits.
    """
    with suppress(BadInput):
        text = await git.read_file(await context.github(repository), DEFAULT_PATH, sha)
        if text is not None and wanted in (None, policy_hash(text)):
            config = context.config.repositories[repository]
            config.checked_policy(text, DEFAULT_PATH, frozen=wanted is not None)
            await context.db.notes.put(TEXTS, policy_hash(text), "", PolicyText(text=text))
            return policy_hash(text)
    return None


async def _store(context: Context, record: RunRecord) -> None:
    """Store a run's restored row, replacing its placeholder or a row that has no run yet."""
    repository, runs = record.repository, context.db.runs

    def store(tx: Transaction) -> bool:
        if not runs.add_in(tx, record):
            [other] = runs.find_in(tx.db, repository=repository, run_id=record.run_id) or [record]
            now = runs.lock_in(tx, other.id)
            if now.run_id and not (now.is_stand_in and now.run_id == record.run_id):
                return False
            if not now.may_become("running"):
                now = runs.update_in(tx, now, now.replace(state="queued"))
            # Promotions refer to a stand-in by its id.
            same, reason = record.replace(id=now.id), now.cancellation and now.cancellation.reason
            runs.update_in(tx, now, same.cancel(reason) if reason else same)
        assert record.run_id
        tx.wake(Wake(RunKey(repository, record.run_id), READ))
        if isinstance(record, Build) and record.commit:
            tx.wake(Wake(CommitKey(repository, record.commit), READ))
        return True

    if await context.db.work.commit(store):
        log.info("run picked up", build=record.id, run_id=record.run_id)
