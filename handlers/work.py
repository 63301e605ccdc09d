"""The flow behind each kind of key. A kind that was once released stays, for pending work."""

from bot.builds import dispatch, watch
from bot.builds.tracking import follow_ups, sweep, track
from bot.pulls import heads, presubmit
from bot.releases import release
from bot.retries import retry
from bot.status import issue
from bot.work.context import Flow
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
    "run": track.track_run,
    "check": track.show_build,
    "pulls": heads.sweep_pulls,
    "pull": heads.track_pull,
    "commit": presubmit.track_commit,
    "command": commands.run_commands,
    "retry": retry.retry,
    "follow-up": follow_ups.follow_up,
    "tracking": issue.update_issue,
    "deliveries": recovery.recover,
    "release": release.release,
}
