"""Which jobs test a bypassed target, and which have waited too long for a runner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from bot.gate.blocking import BlockingJobs
from bot.gate.facts import Job, RunFacts
from bot.gate.histories import JobHistory
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.gate.verdict import BuildResult, CellVerdict, Verdict
from bot.retries.failures import legs_of


@dataclass(frozen=True)
class RunnerPools:
    """Tells which of a run's jobs need bypassed runners, and since when a job has been queued."""

    terms: Terms
    today: Terms
    """The run's terms with today's policy and date, which decide what is bypassed."""
    facts: RunFacts
    verdict: Verdict

    @cached_property
    def _roster(self) -> Roster:
        """The run's jobs matched to builds and legs, as if the policy had no bypasses."""
        return Roster(replace(self.terms, policy=self.terms.policy.replace(bypass=())), self.facts)

    @cached_property
    def _blocking(self) -> BlockingJobs:
        return BlockingJobs(self._roster)

    @cached_property
    def _histories(self) -> dict[int, JobHistory]:
        return {job.id: history for history in self._roster.jobs for job in history.listings}

    def _builds(self, job: Job) -> Iterator[tuple[CellVerdict, BuildResult, str | None]]:
        """Yield (cell, build, family or None) for each build that a job may produce or test."""
        families = self._blocking.cells_of(self._histories[job.id])
        for cell in (cell for cell in self.verdict.cells if cell.cell in families):
            for build in cell.builds:
                if (family := families[cell.cell]) is None or build.family in (None, family):
                    yield cell, build, family

    def is_bypassed(self, job: Job, *, guess: bool = True) -> bool:
        """Whether a job tests only bypassed targets, as far as can be told.

        A job that no record or pattern identifies is matched by name against the legs that lack a
        job and evidence. If its name has no family, it is matched only if it never got a runner,
        and either `guess` is set or the whole cell is bypassed.
        """
        history, bypass = self._histories[job.id], self.today.bypass
        if places := self._roster.ties.get(history):
            return all(at.leg is not None and bypass(at.cell, at.family or "") for at in places)
        open_legs = []
        for cell, build, named in self._builds(job):
            if not (build.job or build.manifest):
                return False  # It may be this build.
            if not (named or (history.had_no_runner and (guess or self._is_all_bypassed(cell)))):
                return False
            for family, leg in legs_of(cell, build):
                fits = family == named if named else self.terms.is_tested(cell.cell, family)
                if fits and not leg.job and leg.tests is None:
                    open_legs.append((cell.cell, family))
        return bool(open_legs) and all(bypass(*leg) for leg in open_legs)

    def _is_all_bypassed(self, cell: CellVerdict) -> bool:
        return all(self.today.bypass(cell.cell, target.family) for target in cell.targets)

    def queued_since(self, job: Job) -> datetime | None:
        """When a job became ready for a runner. None while a build that it may test is running."""
        builds = [build.job for _, build, _ in self._builds(job) if build.job]
        if any(build.id == job.id for build in builds):
            builds = []
        times = [job.created_at, *(build.completed_at for build in builds)]
        return max(filter(None, times)) if all(times) else None


def overdue(terms: Terms, facts: RunFacts, verdict: Verdict, now: datetime) -> list[Job]:
    """List the jobs that have waited for a runner for longer than `queue_minutes`.

    A bypassed target's job is listed only in a blocked run, where it delays the re-run.
    """
    if facts.finished:
        return []
    deadline = now - timedelta(minutes=terms.channel.retry.queue_minutes)
    pools = RunnerPools(terms, terms, facts, verdict)
    return [
        job
        for job in facts.latest_jobs
        if job.status == "queued" and (job.created_at or now) < deadline
        if (pools.queued_since(job) or now) < deadline
        if verdict.state == "blocked" or not pools.is_bypassed(job, guess=False)
    ]
