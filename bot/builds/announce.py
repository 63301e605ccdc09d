"""The wake-ups that update a build's check and its channel's tracking issue."""

from bot.builds.model import Build, RunRecord
from bot.work.keys import CheckKey, CommitKey, TrackingIssueKey
from bot.work.queue import Wake

PROGRESS_SECONDS = 300
TRACKING_SECONDS = 60
"""How long updates to a tracking issue are batched, since a whole matrix reports to it."""


def announcements(build: RunRecord, *, urgent: bool = True, pause: float = 0) -> list[Wake]:
    """Return the wake-ups that show a changed build on GitHub.

    To limit check writes, those that are not urgent wait for five minutes, or a longer `pause`.
    """
    delay = 0 if urgent else max(pause, PROGRESS_SECONDS)
    if isinstance(build, Build) and build.commit:
        return [Wake(CommitKey(build.repository, build.commit), delay=delay)]
    return [
        Wake(CheckKey(build.repository, build.id), delay=delay),
        Wake(TrackingIssueKey(build.repository, build.channel), delay=delay + TRACKING_SECONDS),
    ]
