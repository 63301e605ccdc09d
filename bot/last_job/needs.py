"""The gate job's place in its run: which jobs it judges, and which it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.errors import BadInput, Unavailable
from bot.gate.facts import Job, RunFacts
from bot.policy.patterns import matches_any


@dataclass(frozen=True)
class OwnJob:
    """What the gate's job knows of itself."""

    attempt: int
    check_run_id: int | None
    runner: str | None
    later: Sequence[str]
    """Patterns for the names of the jobs that need it."""

    def before(self, facts: RunFacts) -> RunFacts:
        """The run as if it had ended just before this job. Raises Unavailable while GitHub lags."""
        own = self._listing(facts)
        gates = {job.run_attempt: job for job in facts.jobs if job.name == own.name}
        judged = (
            job
            for job in facts.jobs
            if job.name != own.name and not self._follows(job, gates.get(job.run_attempt))
        )
        # A job that has not ended by now counts as one whose result GitHub is still writing.
        return replace(facts, jobs=tuple(judged), finished=True, ended_at=facts.read_at)

    def _listing(self, facts: RunFacts) -> Job:
        if facts.attempt > self.attempt or (facts.attempt == self.attempt and facts.finished):
            raise BadInput(f"Attempt {self.attempt} of the run has ended. Run `gate` as its job.")
        listed = [job for job in facts.jobs if job.run_attempt == self.attempt == facts.attempt]
        found = [job for job in listed if not job.done and self._is_own(job)]
        if len(found) != 1:
            raise Unavailable(
                f"GitHub does not show which job of run {facts.run_id} this one is. "
                "Install wheelgate with its Action, which tells the job's id."
            )
        if sum(job.name == found[0].name for job in listed) > 1:
            raise BadInput(f"Several jobs are named '{found[0].name}'. Rename the gate's.")
        return found[0]

    def _is_own(self, job: Job) -> bool:
        if self.check_run_id:
            return job.check_run_id == self.check_run_id
        return bool(self.runner) and job.runner_name == self.runner

    def _follows(self, job: Job, gate: Job | None) -> bool:
        """Whether a job needs the gate. A name is no proof, so it must not have run before it."""
        if not matches_any(self.later, job.name):
            return False
        if job.run_attempt == self.attempt:
            return not job.done and job.status != "in_progress"
        ended = gate and gate.completed_at
        return job.never_ran or bool(ended and job.started_at and job.started_at >= ended)
