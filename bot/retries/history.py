"""Storing the outcomes of runs, and comparing a run's failures with them."""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from pydantic import ValidationError

from bot.builds.model import Build
from bot.builds.policies import REPOSITORIES
from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.facts import RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.logs import log
from bot.model import Model
from bot.releases.latest import last_releases
from bot.retries.advice import advise, passing_patterns
from bot.retries.breakage import TargetKey, breakages, landmarks, outdated, with_breakages
from bot.retries.causes import Causes
from bot.retries.failures import failures
from bot.retries.model import Breakage, CellAdvice, Diagnosis
from bot.retries.outcomes import RunOutcomes, run_outcomes
from bot.retries.triage import History, diagnose
from bot.work.keys import READ, RunKey
from bot.work.queue import Transaction, Wake


class Landmarks(Model):
    """Each target's last good and first bad builds, kept after a ref's outcomes have expired."""

    runs: tuple[RunOutcomes, ...] = ()


LANDMARKS = Kind("landmarks", Landmarks, keep_days=400)
"""The landmarks of each repository, channel, workflow, ref and trial branch."""


async def triage(
    db: Database, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> tuple[Diagnosis, ...]:
    """Label each of a verdict's failures, and say what broke."""
    cells = {failure.cell for failure in failures(verdict)}
    if verdict.state != "blocked":
        return ()
    causes = Causes(terms, facts, build.retry_log.requeued)
    if not cells:
        return diagnose(verdict, causes, History((), {}))
    try:
        own, site = await _outcomes(db, build, facts, verdict, causes)
        own = [run for run in own if any(cell.ref == run.ref for cell in cells)]
        rows, recent = await _earlier(db, build, own)
        releases = await last_releases(db, build, cells)
        order = build.created_at, facts.run_id
        later = {facts.run_id, *(row.run_id for row in rows if row.order > order)}
        expired: list[RunOutcomes] = []
        for run in () if build.commit else own:
            kept = await db.notes.get(LANDMARKS, build.repository, _note_name(run))
            expired += (old for old in _expired(kept, run, rows) if old.order < order)
    except Exception as error:
        # The verdict must still be stored and shown.
        log.warning("history not read", error=str(error))
        return diagnose(verdict, causes, None)
    before = {cell: last for cell, last in releases.items() if last.run_id not in later}
    diagnoses = diagnose(verdict, causes, History(recent, before, expired))
    found: dict[TargetKey, Breakage] = {}
    for run in () if build.commit or build.fork or build.request.custom else own:
        found |= breakages(run, _line(run, [*expired, *recent]), terms.workflow.platforms, site)
    return with_breakages(diagnoses, found)


async def known_failure_advice(
    db: Database,
    build: Build,
    terms: Terms,
    facts: RunFacts,
    verdict: Verdict,
    diagnoses: Sequence[Diagnosis],
) -> tuple[CellAdvice, ...]:
    """Suggest changes to `[[known_failure]]`. The history is read only if a listed test passed."""
    legs = (leg for cell in verdict.cells for target in cell.targets for leg in target.legs)
    has_passes = any(leg.listed_passes for leg in legs)
    if build.commit or build.fork or build.request.custom or not (diagnoses or has_passes):
        return ()
    causes, passing = Causes(terms, facts, build.retry_log.requeued), None
    if has_passes:
        try:
            own, _ = await _outcomes(db, build, facts, verdict, causes)
            passing = passing_patterns(own, (await _earlier(db, build, own))[1])
        except Exception as error:
            log.warning("history not read", error=str(error))
    return advise(verdict, causes, diagnoses, passing or {})


async def _earlier(
    db: Database, build: Build, own: Sequence[RunOutcomes]
) -> tuple[list[RunOutcomes], list[RunOutcomes]]:
    """Return all stored outcomes of a run's refs, and the earlier ones that it is compared with."""
    rows = await db.records(RunOutcomes).find(**build.place, ref=[run.ref for run in own])
    others = {own[0].run_id, *await _proposed(db, build, rows)}
    before = (row for row in rows if row.order < own[0].order and row.run_id not in others)
    return rows, [row for row in before if row.trial in ("", own[0].trial)]


async def remember_outcomes(
    db: Database, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> None:
    """Store a run's outcomes so far, unless it is from a fork or a command varied its build."""
    if build.fork or build.request.custom:
        return
    causes = Causes(terms, facts, build.retry_log.requeued)
    try:
        stored = await db.records(RunOutcomes).find(**build.place, run_id=facts.run_id)
        own, _ = await _outcomes(db, build, facts, verdict, causes)
        for run in own:
            if run in stored or not (run.jobs or stored):
                continue
            if build.commit:
                await db.records(RunOutcomes).put(run)
                continue
            ids = await db.records(RunOutcomes).columns("run_id", **build.place, ref=run.ref)
            await db.work.commit(partial(_store, db, run, await _proposed(db, build, ids)))
    except ValidationError as error:
        # A row that cannot be read must not keep a verdict from being stored.
        log.warning("history not written", error=str(error))


def _store(db: Database, run: RunOutcomes, proposed: Collection[int], tx: Transaction) -> None:
    """Store a run's outcomes and its ref's landmarks, and wake the later runs that they affect."""
    records, name = db.records(RunOutcomes), _note_name(run)
    db.notes.add_in(tx, LANDMARKS, run.repository, name, Landmarks())
    kept = db.notes.get_locked_in(tx, LANDMARKS, run.repository, name)
    place = run.model_dump(include={"repository", "channel", "workflow", "ref"})
    rows = [row for row in records.find_in(tx.db, **place) if row.run_id not in proposed]
    others = _line(run, (row for row in rows if row.run_id != run.run_id))
    runs = [*_expired(kept, run, [run, *rows]), *others, run]
    records.put_in(tx, run)
    db.notes.put_in(tx, LANDMARKS, run.repository, name, Landmarks(runs=landmarks(runs)))
    was = next((row for row in rows if row.run_id == run.run_id), None)
    tx.wake(*(Wake(RunKey(run.repository, id_), READ) for id_ in outdated(was, run, others)))


async def _outcomes(
    db: Database, build: Build, facts: RunFacts, verdict: Verdict, causes: Causes
) -> tuple[list[RunOutcomes], str]:
    """Return a run's outcomes for each ref, and the web address of its GitHub host."""
    info = await db.notes.get(REPOSITORIES, build.repository)
    elsewhere = info and build.branch != info.default_branch
    trial = build.branch if elsewhere and build.observed and not build.commit else ""
    site = info.url.rsplit("/", 2)[0] if info else ""
    return run_outcomes(build, facts.run_id, verdict, causes, trial), site


async def _proposed(db: Database, build: Build, rows: Sequence[RunOutcomes]) -> set[int]:
    """Return the ids of the pull request runs to leave out. A pull request's build keeps all."""
    if build.commit or not rows:
        return set()
    where = {"repository": build.repository, "run_id": [row.run_id for row in rows]}
    return {run.run_id for run in await db.runs.columns("run_id", "commit", **where) if run.commit}


def _note_name(run: RunOutcomes) -> str:
    return json.dumps([run.channel, run.workflow, run.ref, run.trial])


def _line(run: RunOutcomes, others: Iterable[RunOutcomes]) -> list[RunOutcomes]:
    return [other for other in others if (other.ref, other.trial) == (run.ref, run.trial)]


def _expired(
    kept: Landmarks | None, run: RunOutcomes, rows: Iterable[RunOutcomes]
) -> list[RunOutcomes]:
    """Return the landmarks of a run's ref whose full outcomes are no longer stored."""
    live = {row.run_id for row in rows if row.ref == run.ref}
    return [old for old in (kept.runs if kept else ()) if old.run_id not in live]
