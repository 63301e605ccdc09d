"""Marking the executions that do not count: failures that a re-run of other jobs took along."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from bot.gate.facts import Job
from bot.gate.histories import JobHistory, histories

Unwanted = Mapping[int, Collection[str] | None]
"""By attempt, the failed jobs that it was not meant to re-run. None where that is unknown."""


def mark_taken_along(jobs: Sequence[Job], unwanted: Unwanted) -> tuple[Job, ...]:
    """Mark each execution that was taken along, and its copies in later attempts.

    Where an attempt's purpose is unknown, that is each one which follows a failure.
    """
    marks: dict[int, str | None] = {}
    for history in _unmarked(jobs) if unwanted else ():
        ran = history.executions
        for place, job in enumerate(ran[1:], 1):
            names, mark = unwanted.get(job.run_attempt, ()), None
            if names is not None:
                mark = "known" if job.name in names else None
            elif ran[place - 1].failed and not all(each.never_ran for each in ran[:place]):
                mark = "suspected"
            marks |= {x.id: mark for x in history.listings if x.run_attempt >= job.run_attempt}
    marked = ((job, marks.get(job.id)) for job in jobs)
    return tuple(job.replace(taken_along=mark) if mark else job for job, mark in marked)


def joint_reruns(jobs: Sequence[Job], attempt: int) -> list[int]:
    """The attempts up to one that re-ran several failed jobs, and so may have taken one along."""
    counts = Counter(n for history in _unmarked(jobs) for n in _retried_in(history))
    return sorted(n for n, count in counts.items() if count > 1 and n <= attempt)


def _retried_in(history: JobHistory) -> Iterator[int]:
    """The attempts that did not carry a job's failure over. One may be yet to list the job."""
    listed = {job.run_attempt for job in history.listings}
    carried = listed - {job.run_attempt for job in history.executions}
    return (
        job.run_attempt + 1
        for job in history.listings
        if job.failed and job.run_attempt + 1 not in carried
    )


def _unmarked(jobs: Sequence[Job]) -> list[JobHistory]:
    return histories(job.replace(taken_along=None) if job.taken_along else job for job in jobs)
