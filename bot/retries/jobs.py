"""The jobs that a re-run could take: each once, whatever builds and legs it stands for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bot.builds.taken_along import job_keys
from bot.gate.facts import Job
from bot.gate.histories import histories
from bot.policy.cell import Cell
from bot.retries.failures import failures, unstarted
from bot.retries.model import Diagnosis, RetryRequest
from bot.retries.queues import Pools


@dataclass(eq=False)
class RunJob:
    """One job of a run, with what the verdict holds against it."""

    key: str
    """What the retry log calls it."""
    job: Job
    """Its latest execution that counts, with the attempt in which it really ran."""
    listed: Job | None
    """As the latest attempt lists it."""
    taken_along: bool
    is_bypassed: bool = False
    """It needs, or may need, a pool that today's policy bypasses."""
    is_on_dead_pool: bool = False
    """It is known to need one, and got no runner."""
    blocks: bool = False
    """The gate holds its failure against the run."""
    cells: set[Cell] = field(default_factory=set)
    """Those that its failure holds, or kept from starting."""
    families: set[str] = field(default_factory=set)
    """Those whose retry is for this job."""
    follows: set[Cell] = field(default_factory=set)
    """The cells whose failed or missing build may be why it failed as their test."""
    diagnoses: list[Diagnosis] = field(default_factory=list)

    @property
    def is_red(self) -> bool:
        """True if "re-run failed jobs" would take it."""
        return self.listed is not None and self.listed.failed

    @property
    def is_waiting(self) -> bool:
        return self.listed is not None and not self.listed.done

    def stands(self, repaired: set[Cell]) -> bool:
        """Whether its failure must outlast a re-run of other jobs, which is for some cells.

        A skip is no failure, and the tests of a build that runs again get new wheels.
        """
        if self.blocks:
            return self.job.conclusion != "skipped"
        if self.follows:
            return not self.follows <= repaired
        # An ignored job may be a test that failed before it left evidence.
        return self.is_red and not (self.job.got_no_runner or self.diagnoses)

    @property
    def by_fail_fast(self) -> bool:
        return bool(self.diagnoses) and all(each.by_fail_fast for each in self.diagnoses)


def run_jobs(pools: Pools, diagnoses: Iterable[Diagnosis] = ()) -> list[RunJob]:
    """The jobs that have not ended well, or that the verdict blames, in the verdict's order."""
    verdict, facts = pools.verdict, pools.facts
    by_id: dict[int, RunJob] = {}
    for history, key in job_keys(histories(facts.jobs)).items():
        last = history.listings[-1]
        listed = last if last.run_attempt == facts.attempt else None
        by_id[history.job.id] = RunJob(key, history.job, listed, bool(history.taken_along))
    for failure in failures(verdict):
        if failure.job:
            own = by_id[failure.job.id]
            own.blocks = True
            own.cells.add(failure.cell)
            own.families.update(filter(None, [failure.family]))
    for cell in verdict.cells:
        for job in (job for target in cell.targets for job in target.jobs if job.failed):
            if not (own := by_id[job.id]).blocks and not job.got_no_runner:
                own.follows.add(cell.cell)
    idle = unstarted(verdict)
    for other in verdict.failed_jobs:
        own = by_id[other.executions[-1].id]
        own.blocks, own.cells = True, set(other.cells)
        # A job without a record may be the test of any family that has none.
        lacking = (family for cell in other.cells for family in idle.get(cell, ()))
        own.families.update([other.family] if other.family else lacking)
    diagnosed = []
    for diagnosis in (each for each in diagnoses if each.job_id):
        diagnosed.append(own := by_id[diagnosis.job_id])
        own.diagnoses.append(diagnosis)
        own.cells = own.cells or set(idle)
    rest = (x for x in by_id.values() if x.blocks or x.follows or x.is_red or x.is_waiting)
    found = list(dict.fromkeys([*diagnosed, *rest]))
    for each in found:
        each.is_bypassed = pools.is_bypassed(each.job)
        each.is_on_dead_pool = each.job.got_no_runner and pools.is_bypassed(each.job, guess=False)
    return found


def requested(request: RetryRequest, jobs: Iterable[RunJob], attempt: int) -> Iterator[RunJob]:
    """The jobs that a request still stands for: those that have not run since.

    One that waited in vain for a bypassed pool is queued again only if its family is named.
    """
    for each in () if request.withdrawn else jobs:
        is_due = each.blocks and each.job.run_attempt <= request.attempt
        if request.families:
            is_due = is_due and not each.families.isdisjoint(request.families)
        elif each.is_on_dead_pool:
            is_due = False
        else:
            is_due = is_due or (each.is_red and request.attempt == attempt)
        if is_due:
            yield each
