"""Why a job ended. GitHub tells that only in the words of its annotations."""

import re

from bot.gate.facts import Ending, EndingKind, Job
from bot.github.errors import GitHubRefused
from bot.github.repository import Repository

# The first that fits counts. So a time-out outweighs a runner that was lost in its wake.
_PHRASES = {
    "has exceeded the maximum execution time of": EndingKind.TIMED_OUT,
    "has timed out after": EndingKind.TIMED_OUT,
    "The run was canceled by @": EndingKind.PERSON,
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


async def read_messages(repository: Repository, job: Job) -> list[str]:
    """GitHub's own annotations. Those on a source file are a test's or a compiler's."""
    if not (check_run := re.search(r"/check-runs/(\d+)$", job.check_run_url or "")):
        return []
    try:
        found = await repository.list(f"check-runs/{check_run[1]}/annotations")
    except GitHubRefused:
        return []
    return [each["message"] or "" for each in found if each["path"] in (".github", "")]


def ending_of(messages: list[str]) -> Ending | None:
    for phrase, kind in _PHRASES.items():
        if message := next((each for each in messages if phrase in each), None):
            group = _GROUP.search(message[:1000]) if kind == EndingKind.CONCURRENCY else None
            return Ending(kind=kind, group=group[1][:200] if group else "")
    return None
