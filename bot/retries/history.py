"""Storing the outcomes of runs, and comparing a run's failures with them."""

from bot.builds.model import Build
from bot.db.database import Database
from bot.gate.facts import RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.logs import log
from bot.releases.latest import last_releases
from bot.retries.causes import Causes
from bot.retries.failures import failures
from bot.retries.model import Diagnosis
from bot.retries.outcomes import RunOutcomes, job_outcomes
from bot.retries.triage import History, diagnose


async def triage(
    db: Database, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> tuple[Diagnosis, ...]:
    """Label each of a verdict's failures."""
    cells = {each.cell for each in failures(verdict)}
    if not cells:
        return ()
    history = None
    try:
        runs = await db.records(RunOutcomes).find(**build.place, ref=[c.ref for c in cells])
        earlier = (r for r in runs if r.run_id != facts.run_id and r.at <= build.created_at)
        history = History(earlier, await last_releases(db, build, cells))
    except Exception as error:
        # The verdict must still be stored and shown.
        log.warning("history not read", error=str(error))
    return diagnose(verdict, Causes(terms, facts, build.retry_log.requeued), history)


async def remember_outcomes(
    db: Database, build: Build, terms: Terms, facts: RunFacts, verdict: Verdict
) -> None:
    """Add a run to the history, unless it built a fork's code or had other variables."""
    if build.fork or build.request.custom:
        return
    jobs = list(job_outcomes(verdict, Causes(terms, facts, build.retry_log.requeued)))
    run = build.place | {"run_id": facts.run_id, "at": build.created_at}
    for ref in {job.cell.ref for job in jobs}:
        own = tuple(job for job in jobs if job.cell.ref == ref)
        await db.records(RunOutcomes).put(RunOutcomes(**run, ref=ref, jobs=own))
