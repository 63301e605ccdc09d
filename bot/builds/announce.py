"""The wake-ups that show a changed build in its checks and its tracking issue."""

from bot.builds.model import Build, RunRecord
from bot.work.keys import CheckKey, CommitKey, TrackingIssueKey
from bot.work.queue import Wake

PROGRESS_SECONDS = 300
TRACKING_SECONDS = 60
"""One tracking issue hears of a whole matrix, so its news is gathered for this long."""


def announcements(build: RunRecord, *, urgent: bool = True, pause: float = 0) -> list[Wake]:
    """The wake-ups for a changed build.

    To limit check writes, those that are not urgent wait for five minutes, or a longer `pause`.
    """
    delay = 0 if urgent else max(pause, PROGRESS_SECONDS)
    if isinstance(build, Build) and build.commit:
        return [Wake(CommitKey(build.repository, build.commit), delay=delay)]
    return [
        Wake(CheckKey(build.repository, build.id), delay=delay),
        Wake(TrackingIssueKey(build.repository, build.channel), delay=delay + TRACKING_SECONDS),
    ]
