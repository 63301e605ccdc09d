"""Scheduling the updates of a build's check and of its channel's tracking issue."""

from bot.builds.model import Build, RunRecord
from bot.work.keys import CheckKey, CommitKey, TrackingIssueKey
from bot.work.queue import Wake

PROGRESS_SECONDS = 300
TRACKING_SECONDS = 60
"""How long a tracking issue's updates are batched, since each build of a channel causes one."""


def announcements(build: RunRecord, *, urgent: bool = True, pause: float = 0) -> list[Wake]:
    """Return the work-queue items that update a build's check and tracking issue.

    To limit writes to GitHub, an update that is not urgent waits five minutes, or a longer `pause`.
    """
    delay = 0 if urgent else max(pause, PROGRESS_SECONDS)
    if isinstance(build, Build) and build.commit:
        return [Wake(CommitKey(build.repository, build.commit), delay=delay)]
    return [
        Wake(CheckKey(build.repository, build.id), delay=delay),
        Wake(TrackingIssueKey(build.repository, build.channel), delay=delay + TRACKING_SECONDS),
    ]
