"""The flow behind each kind of key. A kind that was once released stays, for pending work."""

from bot.flows import (
    checks,
    dispatch,
    follow,
    follow_ups,
    presubmit,
    pulls,
    release,
    retry,
    sweep,
    tracking,
    watch,
)
from bot.flows.context import Flow
from handlers.commands import flow as commands
from handlers.events import recovery

FLOWS: dict[str, Flow] = {
    "sweep": sweep.sweep,
    "repository": sweep.sweep_repository,
    "suite": sweep.suite_ended,
    "cleanup": sweep.clean_up,
    "source": watch.source_moved,
    "channel": watch.start_channel,
    "dispatch": dispatch.dispatch,
    "run": follow.follow,
    "check": checks.show_build,
    "pulls": pulls.sweep_pulls,
    "pull": pulls.follow_pull,
    "commit": presubmit.follow_commit,
    "command": commands.obey,
    "retry": retry.retry,
    "follow-up": follow_ups.follow_up,
    "tracking": tracking.track,
    "deliveries": recovery.recover,
    "release": release.release,
}
