"""Dropping the steps that the gate ignores, to save memory on runs with hundreds of jobs."""

from collections.abc import Sequence

from bot.gate.facts import Job, Step
from bot.stars import matches_any


def without_steps(job: Job) -> Job:
    """Drop a job's steps. An empty list is kept, since it shows that the job never ran."""
    return job.replace(steps=None) if job.steps else job


def without_idle_steps(jobs: Sequence[Job], test_steps: tuple[str, ...]) -> tuple[Job, ...]:
    """Drop the steps of successful jobs that the gate never looks at.

    The first step, the test steps, and any failed or unfinished steps are kept.
    """
    names = {step.name for job in jobs if job.succeeded for step in job.steps or ()}
    tests = {name for name in names if matches_any(test_steps, name)}

    def tells(step: Step) -> bool:
        return step.conclusion not in ("success", "skipped") or step.name in tests

    def shortened(job: Job) -> Job:
        if not (job.succeeded and job.steps):
            return job
        return job.replace(steps=(job.steps[0], *filter(tells, job.steps[1:])))

    return tuple(map(shortened, jobs))
