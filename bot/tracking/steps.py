"""Leaving out the steps that tell nothing. A job may have a hundred, and a run hundreds of jobs."""

from collections.abc import Iterable, Sequence
from typing import Any

from bot.gate.facts import Job, Step
from bot.policy.patterns import matches, matches_any


def event_steps(job: dict[str, Any]) -> Any:
    """The steps of an event's job that are worth storing, before they are validated.

    Those are the first, which shows that the job had a runner, and those that did not succeed.
    """
    steps = job.get("steps")
    if not isinstance(steps, list):
        return steps
    if job.get("status") != "completed":
        return steps[:1]
    return steps[:1] + [
        step for step in steps[1:] if type(step) is not dict or step.get("conclusion") != "success"
    ]


def with_presumed_steps(
    told: Iterable[Job], known: Iterable[Job], test_steps: Sequence[str]
) -> list[Job]:
    """Take it that the test steps which an event's job lacks have succeeded.

    That is only shown. A verdict that decides anything comes from a reading, with every step.
    A step that was also skipped in a known green job is dropped, since it may only share its
    pattern with the step that ran.
    """
    green = (step for job in known if job.succeeded for step in job.steps or ())
    usual = {step.name for step in green if step.conclusion == "skipped"}

    def presumed(job: Job) -> Job:
        if not (job.succeeded and job.steps):
            return job
        steps = [s for s in job.steps if s.conclusion != "skipped" or s.name not in usual]
        steps += [
            Step(name=pattern.replace("*", ""), conclusion="success")
            for pattern in test_steps
            if not any(matches(pattern, step.name) for step in steps)
        ]
        return job.replace(steps=tuple(steps) or job.steps[:1])

    return list(map(presumed, told))


def without_idle_steps(jobs: Sequence[Job], test_steps: tuple[str, ...]) -> tuple[Job, ...]:
    """Of a green job, keep the first step, the test steps, and any that failed or is open.

    The gate looks at no other.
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
