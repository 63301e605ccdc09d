"""The candidates for a re-run: one entry for each job, even if it serves several builds or legs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bot.builds.taken_along import job_keys
from bot.gate.facts import Job
from bot.gate.histories import histories
from bot.policy.cell import Cell
from bot.retries.failures import failures, unstarted
from bot.retries.model import Diagnosis, RetryRequest
from bot.retries.queues import RunnerPools


@dataclass(eq=False)
class RunJob:
    """One job of a run, with the cells and families that its failure blocks."""

    key: str
    """The job's key in the retry log."""
    job: Job
    """The job's latest execution whose result counts, which may be from an earlier attempt."""
    listed: Job | None
    """The job's entry in the run's latest attempt. None if that attempt has none."""
    taken_along: bool
    is_bypassed: bool = False
    """True if the job tests, or may test, a target that the current policy bypasses."""
    is_on_dead_pool: bool = False
    """True if the job is known to test a bypassed target, and it got no runner."""
    blocks: bool = False
    """True if the job's failure blocks a cell or the whole run."""
    cells: set[Cell] = field(default_factory=set)
    """The cells that the job's failure blocks, or kept from starting."""
    families: set[str] = field(default_factory=set)
    """The families for which `/wheelgate retry FAMILY` re-runs this job."""
    unbuilt_cells: set[Cell] = field(default_factory=set)
    """The cells in which this test job failed, perhaps only because their build had failed."""
    diagnoses: list[Diagnosis] = field(default_factory=list)

    @property
    def is_red(self) -> bool:
        """True if GitHub's "Re-run failed jobs" would re-run this job."""
        return self.listed is not None and self.listed.failed

    @property
    def is_waiting(self) -> bool:
        return self.listed is not None and not self.listed.done

    def failure_stands(self, repaired: set[Cell]) -> bool:
        """Whether the job's failure must still count if re-running other jobs re-runs it too.

        It need not if the job was only skipped, or if it tests a build that is being redone.
        `repaired` are the cells of those other jobs.
        """
        if self.blocks:
            return self.job.conclusion != "skipped"
        if self.unbuilt_cells:
            return not self.unbuilt_cells <= repaired
        # An ignored job may be a test that failed before it left evidence.
        return self.is_red and not (self.job.got_no_runner or self.diagnoses)

    @property
    def by_fail_fast(self) -> bool:
        return bool(self.diagnoses) and all(found.by_fail_fast for found in self.diagnoses)


def run_jobs(pools: RunnerPools, diagnoses: Iterable[Diagnosis]) -> list[RunJob]:
    """List the jobs that failed, are still open or block the run, the diagnosed ones first."""
    verdict, facts = pools.verdict, pools.facts
    by_id: dict[int, RunJob] = {}
    for history, key in job_keys(histories(facts.jobs)).items():
        last = history.listings[-1]
        listed = last if last.run_attempt == facts.attempt else None
        by_id[history.job.id] = RunJob(key, history.job, listed, bool(history.taken_along))
    for failure in failures(verdict):
        if failure.job:
            entry = by_id[failure.job.id]
            entry.blocks = True
            entry.cells.add(failure.cell)
            entry.families.update(filter(None, [failure.family]))
    for cell in verdict.cells:
        for job in (job for target in cell.targets for job in target.jobs if job.failed):
            if not (entry := by_id[job.id]).blocks and not job.got_no_runner:
                entry.unbuilt_cells.add(cell.cell)
    idle = unstarted(verdict)
    for other in verdict.failed_jobs:
        entry = by_id[other.executions[-1].id]
        entry.blocks, entry.cells = True, set(other.cells)
        # A job without a record may be the test of any family that has none.
        lacking = (family for cell in other.cells for family in idle.get(cell, ()))
        entry.families.update([other.family] if other.family else lacking)
    diagnosed = []
    for diagnosis in (diagnosis for diagnosis in diagnoses if diagnosis.job_id):
        diagnosed.append(entry := by_id[diagnosis.job_id])
        entry.diagnoses.append(diagnosis)
        entry.cells = entry.cells or set(idle)
    jobs = by_id.values()
    rest = (job for job in jobs if job.blocks or job.unbuilt_cells or job.is_red or job.is_waiting)
    found = list(dict.fromkeys([*diagnosed, *rest]))
    for entry in found:
        entry.is_bypassed = pools.is_bypassed(job := entry.job)
        entry.is_on_dead_pool = job.got_no_runner and pools.is_bypassed(job, guess=False)
    return found


def requested(request: RetryRequest, jobs: Iterable[RunJob], attempt: int) -> Iterator[RunJob]:
    """Yield the jobs that a person's retry request covers, and that have not run again since.

    A bypassed target's job that got no runner is included only if the request names its family.
    """
    if request.withdrawn:
        return
    for job in jobs:
        is_due = job.blocks and job.job.run_attempt <= request.attempt
        if request.families:
            is_due = is_due and not job.families.isdisjoint(request.families)
        elif job.is_on_dead_pool:
            is_due = False
        else:
            is_due = is_due or (job.is_red and request.attempt == attempt)
        if is_due:
            yield job
