"""Tracks each job across a run's attempts. GitHub gives it a new id in every attempt."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

from bot.gate.facts import GREEN, Job

_result = attrgetter("status", "conclusion", "started_at", "completed_at")
"""The fields that stay equal when a later attempt lists a job without running it again."""


@dataclass(eq=False)
class JobHistory:
    listings: list[Job] = field(default_factory=list)
    executions: list[Job] = field(default_factory=list)
    """Each time that the job ran, oldest first, without the copies that later attempts list."""
    taken_along: Job | None = None
    """The job's latest re-run, if it was a side effect of re-running others and so is ignored."""

    @property
    def job(self) -> Job:
        return self.executions[-1]

    @property
    def standing(self) -> Job:
        """The latest execution that was not skipped, so that a skip cannot hide a failure."""
        return next((job for job in self.executions[::-1] if job.conclusion != "skipped"), self.job)

    @property
    def had_no_runner(self) -> bool:
        return all(job.never_ran or job.status == "queued" for job in self.executions)

    def add(self, job: Job, *, carried_over: bool) -> None:
        if self.listings and job.taken_along:
            self.taken_along = job
        elif not carried_over:
            self.executions.append(job)
            self.taken_along = None
        self.listings.append(job)


def histories(jobs: Iterable[Job]) -> list[JobHistory]:
    """Group the jobs of all attempts into one history per job, even if jobs share a name."""
    by_name: dict[str, list[JobHistory]] = defaultdict(list)
    in_order = sorted(jobs, key=lambda job: (job.run_attempt, job.name, job.id))
    for (_, name), group in groupby(in_order, lambda job: (job.run_attempt, job.name)):
        known: dict[object, list[JobHistory]] = defaultdict(list)
        for history in by_name[name]:
            known[_result(history.listings[-1])].append(history)
        new = []
        for job in group:
            if known and job.done and (same := known.get(_result(job))):
                history = min(same, key=lambda old: old.listings[-1].steps != job.steps)
                same.remove(history)
                history.add(job, carried_over=True)
            else:
                new.append(job)
        free = [history for same in known.values() for history in same]
        fresh = [JobHistory() for _ in new[len(free) :]]
        by_name[name] += fresh
        # It is unknown which namesake ran again, so a failure is the last to get a success.
        free.sort(key=lambda history: history.standing.conclusion not in GREEN)
        new.sort(key=lambda job: (not job.succeeded, job.conclusion == "skipped"))
        for history, job in zip(fresh + free, new, strict=False):
            history.add(job, carried_over=False)
    return [history for namesakes in by_name.values() for history in namesakes]
