"""Jobs that the gate ignores, but whose loss keeps a cell's build or tests from starting."""

from collections.abc import Iterator

from bot.gate.facts import Job, RunFacts
from bot.gate.verdict import CellVerdict, Verdict
from bot.policy.cell import Cell
from bot.retries.causes import Causes, Fault
from bot.retries.failures import failed_jobs
from bot.retries.model import Diagnosis


def lost_support_jobs(verdict: Verdict, facts: RunFacts, causes: Causes) -> Iterator[Diagnosis]:
    """Those lost to the infrastructure or to fail-fast, in a run that ended with a cell stranded.

    GitHub re-runs a job's dependants with it, and does not say which they are. So such a job
    counts only for a cell that has no test result to overturn.
    """
    gated = {job.name for cell in verdict.cells for job in cell.jobs}
    for job in failed_jobs(facts) if facts.finished else ():
        cause = causes.without_evidence(job)
        by_fail_fast = cause.fault is Fault.FAIL_FAST
        if job.name in gated or not (by_fail_fast or cause.kind == "infrastructure"):
            continue
        served = [cell for cell in verdict.cells if _shares_caller(cell, job)] or verdict.cells
        if all(map(_is_stranded, served)):
            yield Diagnosis(
                # A run whose matrix was never made names no cell.
                cell=served[0].cell if served else Cell("", "", ""),
                family=None,
                label="unknown" if by_fail_fast else "infrastructure",
                evidence=f"It {cause.text}.",
                job=job.name,
                cause=cause.text,
                by_fail_fast=by_fail_fast,
            )


def _shares_caller(cell: CellVerdict, job: Job) -> bool:
    """The jobs of a called workflow all start with the name of the job that called it."""
    callers = (build.job.name.rpartition(" / ")[0] for build in cell.builds if build.job)
    return any(caller and job.name.startswith(f"{caller} / ") for caller in callers)


def _is_stranded(cell: CellVerdict) -> bool:
    """No build of it has failed, and no test has run."""
    builds = {build.job.conclusion for build in cell.builds if build.job}
    tests = {job.conclusion for target in cell.targets for job in target.jobs}
    return builds <= {"success", "skipped"} and tests <= {"skipped"}
