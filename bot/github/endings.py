"""Finding out why a job failed or was cancelled, from the text of its annotations."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from bot.gate.facts import SETTLING, Ending, EndingKind, Job
from bot.github.errors import GitHubRefused, Unanswered
from bot.github.repository import Repository

MAX_ANNOTATED = 100
"""Annotations are fetched for at most this many of a run's failed jobs."""
# The first match wins, so a person's cancellation outranks everything, and a time-out outranks the
# lost runner that it may cause.
_PHRASES = {
    "The run was canceled by @": EndingKind.PERSON,
    "The run was canceled forcefully by @": EndingKind.PERSON,
    "has exceeded the maximum execution time of": EndingKind.TIMED_OUT,
    "has timed out after": EndingKind.TIMED_OUT,
    "Canceling since a higher priority waiting request for": EndingKind.CONCURRENCY,
    "The strategy configuration was canceled because": EndingKind.FAIL_FAST,
    "has exceeded the maximum execution time while awaiting a runner": EndingKind.QUEUE_EXPIRED,
    "was not acquired by Runner of type": EndingKind.NOT_ACQUIRED,
    "failed to be acquired": EndingKind.NOT_ACQUIRED,
    "lost communication with the server": EndingKind.RUNNER_LOST,
    "has received a shutdown signal": EndingKind.SHUT_DOWN,
    "Operating system is shutting down": EndingKind.SHUT_DOWN,
}
_GROUP = re.compile(r"waiting request for '?(.*?)'?(?: exists)?\.?$", re.MULTILINE)


async def with_endings(
    repository: Repository,
    attempt: int,
    jobs: Sequence[Job],
    known: Mapping[int, Ending | None],
    now: datetime,
) -> tuple[tuple[Job, ...], dict[int, Ending | None]]:
    """Return the jobs with each failed job's `ending` (why it ended) filled in.

    Also returns those endings by job id, which the next call can take as `known` to save requests.
    """
    # A job that was copied into a later attempt has no annotations, so use the original's.
    by_attempt = sorted((job for job in jobs if job.failed), key=lambda job: -job.run_attempt)
    first, found = {(job.name, job.started_at): job for job in by_attempt}, dict(known)
    latest = (job for job in first.values() if job.run_attempt == attempt)
    earlier = (job for job in first.values() if job.run_attempt < attempt)
    failures_first = sorted(latest, key=lambda job: (job.conclusion == "cancelled", job.id))
    for job in [*failures_first, *earlier][:MAX_ANNOTATED]:
        if job.id not in found:
            # If GitHub does not answer, the job has no ending until the next call.
            with suppress(Unanswered):
                messages = await read_messages(repository, job)
                if messages or job.completed_at is None or now - job.completed_at > SETTLING:
                    found[job.id] = ending_of(messages)
    endings = {key: found.get(job.id) for key, job in first.items()}
    ended = (j.replace(ending=endings[j.name, j.started_at]) if j.failed else j for j in jobs)
    return tuple(ended), found


async def read_messages(repository: Repository, job: Job) -> list[str]:
    """Fetch the messages of a job's annotations, except those attached to a source file."""
    if check_run := re.search(r"/check-runs/(\d+)$", job.check_run_url or ""):
        with suppress(GitHubRefused):
            found = await repository.list(f"check-runs/{check_run[1]}/annotations")
            return [item["message"] or "" for item in found if item["path"] in (".github", "")]
    return []


def ending_of(messages: list[str]) -> Ending | None:
    for phrase, kind in _PHRASES.items():
        if message := next((text for text in messages if phrase in text), None):
            group = _GROUP.search(message[:1000]) if kind == EndingKind.CONCURRENCY else None
            by_app = kind == EndingKind.PERSON and "[bot]" in message
            return Ending(kind=kind, group=group[1][:200] if group else "", by_app=by_app)
    return None
