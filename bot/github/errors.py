"""The exceptions that calls to the GitHub API raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from bot.errors import Refused, Unavailable


class GitHubRefused(Refused):
    """GitHub answered with a 4xx status, and did nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(Unavailable):
    """A GitHub rate limit prevented a call. `seconds` is how long to wait before retrying."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit is reached. Try again in {seconds:.0f} s.")
        self.seconds = seconds


class Unanswered(Unavailable):
    """GitHub may or may not have acted: a call got a 5xx, timed out or lost its connection."""


class Shadowed(Refused):
    """A write to GitHub was not sent, because the repository is in read-only shadow mode."""


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    """Suppress a `GitHubRefused` error that has one of these HTTP statuses."""
    try:
        yield
    except GitHubRefused as error:
        if error.status not in statuses:
            raise
