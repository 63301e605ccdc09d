"""Following each job through a run's attempts. GitHub lists it anew in each, under a new id."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from bot.gate.facts import Job

_RESULT = ("status", "conclusion", "started_at", "completed_at", "steps")


@dataclass(eq=False)
class JobHistory:
    listings: list[Job] = field(default_factory=list)
    executions: list[Job] = field(default_factory=list)
    """Each time that it ran, oldest first. A listing that was only carried over is not one."""
    taken_along: Job | None = None
    """Its latest listing, if that is of an execution which does not count."""

    @property
    def job(self) -> Job:
        return self.executions[-1]

    @property
    def standing(self) -> Job:
        """Its latest execution that was not skipped, since a skip hides no result."""
        return next((x for x in self.executions[::-1] if x.conclusion != "skipped"), self.job)

    @property
    def had_no_runner(self) -> bool:
        return all(job.never_ran or job.status == "queued" for job in self.executions)

    def is_carried_over(self, job: Job) -> bool:
        last = self.listings[-1]
        return job.done and all(getattr(job, name) == getattr(last, name) for name in _RESULT)

    def add(self, job: Job) -> None:
        if self.listings and job.taken_along:
            self.taken_along = job
        elif not (self.listings and self.is_carried_over(job)):
            self.executions.append(job)
            self.taken_along = None
        self.listings.append(job)


def histories(jobs: Iterable[Job]) -> list[JobHistory]:
    """One history for each job. Jobs may share a name, as when GitHub cuts it short."""
    by_name: dict[str, list[JobHistory]] = defaultdict(list)
    in_order = sorted(jobs, key=lambda job: (job.run_attempt, job.name, job.id))
    for (_, name), group in groupby(in_order, lambda job: (job.run_attempt, job.name)):
        # Where it is unknown which namesake ran again, a failure is the last to be replaced.
        free, new = sorted(by_name[name], key=lambda each: not each.job.succeeded), []
        for job in group:
            if same := next((each for each in free if each.is_carried_over(job)), None):
                free.remove(same)
                same.add(job)
            else:
                new.append(job)
        fresh = [JobHistory() for _ in new[len(free) :]]
        by_name[name] += fresh
        for history, job in zip(free + fresh, new, strict=False):
            history.add(job)
    return [history for namesakes in by_name.values() for history in namesakes]
