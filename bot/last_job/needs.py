"""Which jobs of its own run `wheelgate gate` judges, and which it leaves out.

It reads the workflow's `needs`, since GitHub lists a job only once its needs have ended.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bot.doctor.action import STAGES
from bot.doctor.definition import Definition
from bot.doctor.gate_job import listed_names
from bot.errors import BadInput, Unavailable
from bot.gate.facts import Job, RunFacts
from bot.gate.roster import Roster
from bot.stars import matches_any


@dataclass(frozen=True)
class NeededJob:
    """A job that must end before the gate's job starts, according to the workflow's `needs`."""

    title: str
    names: Sequence[str]
    """Patterns for the job's names in GitHub's job list.

    For a job of a reusable workflow they also match the calling job, which GitHub lists in its
    place if the call is skipped.
    """
    stages_shared: bool

    def is_named(self, name: str) -> bool:
        return matches_any(self.names, name)


def needed_jobs(
    definitions: Mapping[str, Definition], file: str, keys: Iterable[str]
) -> Iterator[NeededJob]:
    """Yield the jobs with these keys, expanding calls of reusable workflows in `definitions`."""
    for key in sorted(keys):
        job = definitions[file].jobs[key]
        title, names = job.name or key, listed_names(job.name or key)
        if job.calls in definitions:
            plain, _, cut = names
            for inner in needed_jobs(definitions, job.calls, definitions[job.calls].jobs):
                nested = [f"{outer} / {name}" for outer in names for name in inner.names]
                yield replace(inner, title=f"{title} / {inner.title}", names=[plain, cut, *nested])
        else:
            scripts = (step.get("run", "") for step in job.steps)
            shares = any(STAGES.search(script) and "--shared" in script for script in scripts)
            yield NeededJob(title, names + [f"{name} / *" for name in names if job.uses], shares)


def unaccounted(needed: Iterable[NeededJob], roster: Roster) -> Iterator[str]:
    """Yield a message for each needed job that never began, or left no `stage --shared` manifest.

    The App detects a job that never began from the run's conclusion. The gate's job cannot, since
    its run is still in progress.
    """
    authors = [roster.claim(place).author for place in roster.shared_builds]
    sharers = [author.job.name for author in authors if author]
    for job in needed:
        if matches_any(roster.terms.workflow.ignore_jobs, job.title):
            continue
        if not any(job.is_named(listed.job.name) for listed in roster.jobs):
            yield f"Job '{job.title}' never began, as with an empty matrix. See the run's page."
        elif job.stages_shared and all(authors) and not any(map(job.is_named, sharers)):
            yield (
                f"Job '{job.title}' is to run `wheelgate stage --shared`, and left no manifest. "
                "Check its `if`, and that it ends with wheelgate's upload Action."
            )


@dataclass(frozen=True)
class OwnJob:
    """The identity of the job that runs `wheelgate gate`."""

    attempt: int
    check_run_id: int | None
    runner: str | None
    later: Sequence[str]
    """Patterns for the names of the jobs that depend on the gate's job through `needs`."""

    def before(self, facts: RunFacts) -> RunFacts:
        """Return the run's facts without the gate's job and later jobs, and marked as finished.

        Raises Unavailable if GitHub's job list does not show the gate's job yet.
        """
        own = self._find_own_job(facts)
        gates = {job.run_attempt: job for job in facts.jobs if job.name == own.name}
        judged = (
            job
            for job in facts.jobs
            if job.name != own.name and not self._follows(job, gates.get(job.run_attempt))
        )
        # A job that has not ended by now counts as one whose result GitHub is still writing.
        return replace(facts, jobs=tuple(judged), finished=True, ended_at=facts.read_at)

    def _find_own_job(self, facts: RunFacts) -> Job:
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
        """Whether `job` comes after the gate's job: it matches `later`, and did not start first."""
        if not matches_any(self.later, job.name):
            return False
        if job.run_attempt == self.attempt:
            return not job.done and job.status != "in_progress"
        ended = gate and gate.completed_at
        return job.never_ran or bool(ended and job.started_at and job.started_at >= ended)
