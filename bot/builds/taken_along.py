"""Marking failed jobs that ran again only as a side effect of another job's re-run.

The gate ignores such an execution, so the earlier failure stands.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from bot.gate.facts import Artifact, Job
from bot.gate.histories import JobHistory, histories

Unwanted = Mapping[int, Collection[str] | None]
"""Maps each run attempt to the failed jobs that it re-ran as a side effect. None if unknown."""


def job_keys(jobs: Iterable[JobHistory]) -> dict[JobHistory, str]:
    """Give each job its key in the retry log: its name, plus a number if the name is repeated."""
    seen, keys = Counter[str](), {}
    for history in jobs:
        seen[name := history.job.name] += 1
        keys[history] = name if seen[name] == 1 else f"{name}\n{seen[name]}"
    return keys


def mark_taken_along(
    jobs: Sequence[Job], unwanted: Unwanted, artifacts: Iterable[Artifact] = ()
) -> tuple[Job, ...]:
    """Mark each execution of a failed job that ran only as a side effect of another's re-run.

    If an attempt re-ran several failed jobs, and it is unknown which were requested, all are
    marked. Attempts are marked in order, since a mark affects how later jobs of one name are told
    apart.
    """
    listed = {key for keys in unwanted.values() for key in keys or ()}
    names = listed | {key.rpartition("\n")[0] for key in listed}
    records = filter(None, (artifact.evidence for artifact in artifacts))
    red = {evidence.check_run_id for evidence in records if evidence.is_red}
    failed = {job.id for job in jobs if job.failed or job.check_run_id in red}
    names |= {job.name for job in jobs if job.id in failed}
    marked = {job.id: job.replace(taken_along=None) for job in jobs if job.name in names}
    for attempt in sorted(number for number, keys in unwanted.items() if keys != ()):
        so_far = histories(job for job in marked.values() if job.run_attempt <= attempt)
        if (keys := unwanted[attempt]) is None:
            along, mark = _suspected(so_far, attempt, failed), "suspected"
        else:
            along, mark = [past for past, key in job_keys(so_far).items() if key in keys], "known"
        for history in along:
            if history.job.run_attempt == attempt and history.executions[1:]:
                marked[history.job.id] = history.job.replace(taken_along=mark)
    return tuple(marked.get(job.id, job) for job in jobs)


def _suspected(jobs: Iterable[JobHistory], attempt: int, failed: set[int]) -> list[JobHistory]:
    """List the failed jobs that a run attempt may have re-run only as a side effect.

    The list is empty if the attempt re-ran just one failed job, which must be the requested job.
    """
    retried, ran = 0, []
    for history in jobs:
        before = [job for job in history.executions if job.run_attempt < attempt]
        if before and before[-1].id in failed:
            # A job that the attempt is yet to list may be one that it re-runs.
            is_listed = history.listings[-1].run_attempt == attempt
            retried += history.job.run_attempt == attempt or not is_listed
            ran += [] if all(job.never_ran for job in before) else [history]
    return ran if retried > 1 else []
