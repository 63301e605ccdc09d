"""Maps each kind of work-queue key to its handler, and lists the hooks run after a release.

Never remove a kind of key that a published version had: a database may hold work for it.
"""

from functools import partial

from bot.builds import dispatch, watch
from bot.known_good import flow as known_good
from bot.notify import news, outbox
from bot.pulls import heads, presubmit
from bot.releases import latest, preparing, release, stops
from bot.releases.reconcile import pages, promotions
from bot.retention import flow as retention
from bot.retries import retry
from bot.signing import flow as signing
from bot.status import issue
from bot.tracking import follow_ups, pick_up, show, sweep, track
from bot.work import keys
from bot.work.context import Context, Flows
from bot.work.queue import Messages, Wake
from handlers.commands import flow as commands
from handlers.events import recovery

ON_RELEASED: list[promotions.Subscriber] = [
    latest.on_released,
    pages.on_released,
    follow_ups.on_released,
    known_good.on_released,
    signing.on_released,
    outbox.on_released,
]


async def _channel_changed(
    context: Context, key: keys.TrackingIssueKey, messages: Messages
) -> float | None:
    """Update a channel's tracking issue, and queue a search for events to announce."""
    if context.config.receivers:
        await context.wake(Wake(keys.NewsKey(key.repository, key.channel)))
    return await issue.update_issue(context, key, messages)


FLOWS: Flows = {
    keys.SweepKey: sweep.sweep,
    keys.RepositoryKey: sweep.sweep_repository,
    keys.SuiteKey: sweep.suite_ended,
    keys.PickUpKey: pick_up.pick_up,
    keys.CleanupKey: sweep.clean_up,
    keys.SourceKey: watch.source_moved,
    keys.ChannelKey: watch.start_channel,
    keys.DispatchKey: partial(dispatch.dispatch, objection=stops.why_not_follow),
    keys.RunKey: track.track_run,
    keys.CheckKey: show.show_build,
    keys.PullsKey: heads.sweep_pulls,
    keys.PullKey: heads.track_pull,
    keys.CommitKey: presubmit.track_commit,
    keys.CommandKey: commands.run_commands,
    keys.RetryKey: retry.retry,
    keys.FollowUpKey: follow_ups.start_follow_ups,
    keys.StagedKey: preparing.prepare_files,
    keys.KnownGoodKey: known_good.update,
    keys.TrackingIssueKey: _channel_changed,
    keys.NewsKey: news.find_news,
    keys.ReceiverKey: outbox.deliver,
    keys.SigningKey: signing.sign_pending,
    keys.DeliveriesKey: recovery.recover,
    keys.ReleaseKey: partial(
        retention.promote_then_run_retention, partial(release.release, subscribers=ON_RELEASED)
    ),
}
