"""The periodic sweep: finding what webhooks missed, and deleting what is old."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import zip_longest

from bot.builds import policies
from bot.builds.adopt import note_unclaimed
from bot.builds.model import IN_FLIGHT
from bot.builds.policies import InForce
from bot.builds.recovery.restore import LOOK_BACK, pick_up_once
from bot.builds.recovery.titles import is_dispatched
from bot.builds.streams import observer
from bot.builds.watch import early_pushes
from bot.errors import Refused
from bot.gate.facts import Run
from bot.github import actions
from bot.index.staging import clean_staging
from bot.known_good import indexes
from bot.known_good.site import sites_of
from bot.releases.model import OPEN
from bot.work import keys
from bot.work.context import Context
from bot.work.keys import READ, STARTED, reconciling
from bot.work.queue import Messages, Wake

DELIVERY_SECONDS = 8 * 86400
"""How long webhook delivery ids are kept to detect repeats: longer than GitHub redelivers."""
CLEANUP_SECONDS = 86400


async def sweep(context: Context, _key: keys.SweepKey, messages: Messages) -> float:
    wakes, started = [Wake(keys.DeliveriesKey())], STARTED if STARTED in messages else None
    for name in context.config.repositories:
        # A timer that is already set to go off sooner stays.
        wakes += [
            Wake(keys.RepositoryKey(name), started),
            Wake(keys.CleanupKey(name), delay=CLEANUP_SECONDS),
        ]
        wakes += [Wake(keys.SigningKey(name))] if context.settings.has_signing_key else []
    queued = await context.db.promotions.columns("store", state="queued")
    await context.db.work.remind(*wakes, *(Wake(keys.ReleaseKey(row.store)) for row in queued))
    await context.db.work.prune(context.clock() - DELIVERY_SECONDS)
    await context.db.prune()
    return context.settings.sweep_seconds


async def sweep_repository(context: Context, key: keys.RepositoryKey, messages: Messages) -> None:
    repository = key.repository
    current = await policies.in_force(context, repository, afresh=True)
    # This is queued even without a valid policy, since it reports an invalid one.
    await context.db.work.remind(Wake(keys.PullsKey(repository)))
    if current is None:
        return
    await context.wake(*early_pushes(current, messages))
    wakes, channels = [], current.policy.channels
    for name, channel in channels.items():
        if set(channel.on) - {"pull_request"}:
            wakes.append(Wake(keys.ChannelKey(repository, name)))
        # In shadow mode, retention still shows what it would delete.
        if channel.release and (
            channel.release_days or context.may_write(repository, channel.release)
        ):
            message = reconciling(repository, name, full=STARTED in messages)
            wakes.append(Wake(keys.ReleaseKey(channel.release), message))
        if channel.known_good:
            wakes.append(Wake(keys.KnownGoodKey(repository, name)))
        if channel.tracking_issue:
            wakes.append(Wake(keys.TrackingIssueKey(repository, name)))
        if context.config.receivers:
            wakes.append(Wake(keys.NewsKey(repository, name)))
    if await context.db.runs.count(repository=repository, state=("queued", "sending")):
        wakes.append(Wake(keys.DispatchKey(repository)))
    await context.db.work.remind(*wakes)
    github = await context.github(repository)
    files = {workflow.file for workflow in current.policy.workflows.values()}
    if STARTED in messages:
        # A follow-up is unknown only if the database was lost or restored.
        files |= {rule.file for channel in channels.values() for rule in channel.follow_ups}
    for file in sorted(files):
        runs = await actions.list_runs(github, file, context.now() - LOOK_BACK)
        await _catch_up(context, current, runs)


async def suite_ended(context: Context, key: keys.SuiteKey, _: Messages) -> None:
    repository = key.repository
    if current := await policies.in_force(context, repository):
        runs = await actions.list_runs(await context.github(repository), head_sha=key.sha)
        await _catch_up(context, current, runs)


async def _catch_up(context: Context, current: InForce, runs: Iterable[Run]) -> None:
    """Schedule a read of each new or changed run, and restore runs that the database has lost."""
    repository, listed = current.repository, {run.id: run for run in runs}
    builds = await context.db.runs.find(repository=repository, run_id=list(listed))
    known = {build.run_id: build.run for build in builds}

    def is_news(run: Run) -> bool:
        if run.id not in known:
            backlog = run.finished and run.updated_at < current.info.first_seen
            return not backlog and observer(current.policy, run) is not None
        seen = known[run.id]
        return seen is None or (seen.attempt, seen.finished) != (run.attempt, run.finished)

    news = filter(is_news, listed.values())
    await context.db.work.remind(*(Wake(keys.RunKey(repository, run.id), READ) for run in news))
    login, first_seen = await context.app.login(), current.info.first_seen
    earlier = []
    for run in (run for run in listed.values() if run.id not in known):
        if run.created_at >= first_seen:
            await note_unclaimed(context, repository, current.policy, run)
        if run.created_at < first_seen or is_dispatched(run, login):
            earlier.append(pick_up_once(repository, run))
    await context.db.work.remind(*earlier)


async def clean_up(context: Context, key: keys.CleanupKey, _: Messages) -> None:
    """Delete old staged builds, unless a known-good index, active run or promotion needs them."""
    repository = key.repository
    current = await policies.in_force(context, repository)
    if current is None or context.in_shadow(repository):
        return
    db, channels = context.db, current.policy.channels.values()
    active = await db.runs.columns("run_id", repository=repository, state=IN_FLIGHT)
    waiting = await db.promotions.find(repository=repository, state=OPEN)
    spare = {run.run_id for run in active} | {promotion.run_id for promotion in waiting}

    def expiry(store: str | None) -> datetime:
        sharing = (channel for channel in channels if _may_share_folder(channel.staging, store))
        return context.now() - timedelta(days=max(channel.staging_days for channel in sharing))

    # Channels may name one folder in two ways, so every store spares what any index links to.
    kept, linked = {run_id for run_id in spare if run_id}, set[str]()
    for site in sites_of(current.policy):
        if not context.may_write(repository, site.destination.store):
            raise Refused(f"{site.destination.store} is not under `stores` any more.")
        linked |= await context.blocking(indexes.expire, site, expiry(site.channel.staging))
    for store in {channel.staging for channel in channels if channel.staging}:
        if context.config.repositories[repository].allows(store):
            for name in (repository, *await context.names.former(repository)):
                if name == repository or not context.config.served(name):
                    await context.blocking(clean_staging, store, name, expiry(store), kept, linked)


def _may_share_folder(store: str | None, other: str | None) -> bool:
    """Whether two store URLs can name the same folder once their placeholders are filled."""
    folders = zip_longest((store or "").split("/"), (other or "").split("/"), fillvalue="")
    return all(own == theirs or (own and theirs and "{" in own + theirs) for own, theirs in folders)
