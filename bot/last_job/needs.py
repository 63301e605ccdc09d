"""The gate job's place in its run: which jobs it judges, and which it leaves out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot import words
from bot.doctor.definition import parse_definition
from bot.errors import BadInput, Unavailable
from bot.gate.facts import Job, RunFacts
from bot.policy.patterns import matches_any

_EXPRESSION = re.compile(r"\$\{\{.*?\}\}", re.DOTALL)


def place_in(workflow: str, job: str, ignore_jobs: Sequence[str]) -> list[str]:
    """Return patterns for the names of the jobs that need the gate's job.

    Raises BadInput unless it needs all the others. GitHub lists a job only once its own needs have
    ended, so no job list can show that none is still to come.
    """
    definition = parse_definition(workflow)
    if job not in definition.jobs:
        raise BadInput(f"It has no job '{job}'. Put the gate there, not into a called workflow.")
    names = {key: each.name or key for key, each in definition.jobs.items()}
    later = [key for key in names if job in definition.needed_by(key)]
    beside = names.keys() - {job, *later, *definition.needed_by(job)}
    if loose := sorted(x for x in beside if not matches_any(ignore_jobs, names[x])):
        raise BadInput(
            f"Job '{job}' does not wait for {words.some(loose, 10)}. Add each to its `needs`, "
            "or have it need the gate, or list its name in ignore_jobs."
        )
    patterns = (_EXPRESSION.sub("*", names[key]) for key in later)
    # A matrix adds its values to a name, and a called workflow its own jobs' names.
    return [pattern + ending for pattern in patterns for ending in ("", " (*", " / *")]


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
