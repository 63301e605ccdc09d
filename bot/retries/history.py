"""Keeping the outcomes of runs, and holding a run's failures against them."""

import structlog

from bot.builds.model import Build
from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.facts import RunFacts
from bot.gate.terms import CellKey, Terms
from bot.gate.verdict import Verdict
from bot.retries.causes import Causes
from bot.retries.failures import failures
from bot.retries.model import Diagnosis
from bot.retries.outcomes import LastRelease, RunOutcomes, job_outcomes
from bot.retries.triage import History, diagnose
from bot.wheels.receipt import Receipt

OUTCOMES = Kind("outcomes", RunOutcomes, keep_days=30)
LAST_RELEASES = Kind("last-release", LastRelease)

log = structlog.get_logger()


def _scope(build: Build, ref: str) -> str:
    return f"{build.repository}/{build.channel}/{build.workflow} {ref}"


async def triage(
    db: Database, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> tuple[Diagnosis, ...]:
    refs = {each.cell[1] for each in failures(verdict)}
    if not refs:
        return ()
    past = None
    try:
        runs = [
            r for ref in refs for r in (await db.notes.all(OUTCOMES, _scope(build, ref))).values()
        ]
        earlier = (r for r in runs if r.run_id != facts.run_id and r.at <= build.created_at)
        past = History(earlier, await last_releases(db, build, refs))
    except Exception as error:
        # The verdict must still be stored and shown.
        log.warning("history not read", error=str(error))
    return diagnose(verdict, Causes(terms, facts, build.requeued), past)


async def remember_outcomes(
    db: Database, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> None:
    """A fork's code, or a build with other variables, says nothing about the channel's own."""
    if build.fork or build.custom:
        return
    seen = list(job_outcomes(verdict, Causes(terms, facts, build.requeued)))
    for ref in {each.cell[1] for each in seen}:
        own = tuple(each for each in seen if each.cell[1] == ref)
        outcomes = RunOutcomes(run_id=facts.run_id, at=build.created_at, sightings=own)
        await db.notes.put(OUTCOMES, _scope(build, ref), str(facts.run_id), outcomes)


async def remember_release(db: Database, build: Build, receipt: Receipt) -> None:
    for cell in receipt.cells:
        files = {file.name: file.sha256 for file in cell.files}
        release = LastRelease(run_id=receipt.run_id, at=receipt.promoted_at, files=files)
        await db.notes.put(LAST_RELEASES, _scope(build, cell.ref), cell.python, release)


async def last_releases(db: Database, build: Build, refs: set[str]) -> dict[CellKey, LastRelease]:
    return {
        (python, ref): release
        for ref in refs
        for python, release in (await db.notes.all(LAST_RELEASES, _scope(build, ref))).items()
    }
