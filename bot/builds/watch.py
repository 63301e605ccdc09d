"""Starting a channel's builds when a ref moves, its schedule fires or a variable is newer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from bot.builds import policies, variables
from bot.builds.model import UnplannedRef
from bot.builds.policies import InForce
from bot.builds.sources import heads_of, matrix_refs
from bot.builds.start import Trigger, build_id_of, plan_builds, queue_runs, requeue_unsent
from bot.builds.triggers import WatchState, fired_at, has_newer, moved_refs, next_time
from bot.clock import TOLERANCE_SECONDS
from bot.db.notes import Kind
from bot.errors import BadInput
from bot.github import git
from bot.logs import log
from bot.markdown import plain
from bot.policy.cell import Cell
from bot.policy.plan import Selection
from bot.policy.refs import source_of, version_order
from bot.work.context import Context
from bot.work.keys import ChannelKey, RepositoryKey, SourceKey
from bot.work.queue import Messages, Wake

WATCH_STATES = Kind("sight", WatchState)


async def source_moved(context: Context, key: SourceKey, messages: Messages) -> None:
    """Handle pushes to a source repository: queue each channel that builds a pushed ref.

    No API is called, since one unreadable repository would delay all the others. If a served
    repository's policy is not read yet, the push is queued until it is, unless that work is parked.
    """
    source, refs = key.repository, sorted({message["ref"] for message in messages})
    wakes, unread = list[Wake](), list[Wake]()
    for repository in context.config.repositories:
        if not await context.db.notes.get(policies.REPOSITORIES, repository):
            unread.append(Wake(RepositoryKey(repository), {"source": source, "refs": refs}))
            continue
        with suppress(BadInput):
            if current := await policies.in_force(context, repository):
                wakes += _channel_wakes(current, source, refs)
                if repository == source and current.info.default_branch in refs:
                    wakes.append(Wake(RepositoryKey(repository)))
    await context.wake(*wakes)
    await context.db.work.remind(*unread)


def early_pushes(current: InForce, messages: Messages) -> Iterator[Wake]:
    """Yield the channel work for pushes that arrived before the repository's policy was read."""
    for message in messages:
        if "source" in message:
            yield from _channel_wakes(current, message["source"], message["refs"])


def _channel_wakes(current: InForce, source: str, refs: Sequence[str]) -> Iterator[Wake]:
    for name, channel in current.policy.channels.items():
        for ref in refs:
            found = "ref" in channel.on and source_of(current.policy, channel, ref)
            if found and found.repository.lower() == source:
                yield Wake(ChannelKey(current.repository, name), {"ref": ref})


async def start_channel(context: Context, key: ChannelKey, messages: Messages) -> float | None:
    """Queue builds for a channel's moved refs, due schedule or newer variables.

    Changes are found by comparing with the channel's last snapshot, which is then replaced.
    """
    repository, name = key.repository, key.channel
    current = await policies.in_force(context, repository, afresh=True)
    if current is None or name not in current.policy.channels:
        return None
    await _redate_builds(context, repository, name)
    channel, notes = current.policy.channels[name], context.db.notes
    before = await notes.get(WATCH_STATES, repository, name) or WatchState(at=context.now())
    now = await _snapshot(context, current, name, before)
    found = {ref for heads in now.heads.values() for ref in heads}
    everything = matrix_refs(current.policy, channel, found)
    triggers = {}
    if "ref" in channel.on:
        told = {message["ref"] for message in messages} & found
        triggers = dict.fromkeys(moved_refs(before, now) | told, "ref")
    if has_newer(before.variables, now.variables):
        triggers = dict.fromkeys(everything, "variable")
    if fired := fired_at(before, now):
        triggers = dict.fromkeys(everything, "schedule")
    for ref in sorted(triggers, key=version_order):
        # Without a source no commit is known, so only the time tells two builds of a ref apart.
        unpinned = fired and source_of(current.policy, channel, ref) is None
        trigger = Trigger(triggers[ref], nonce=str(fired) if unpinned else "")
        try:
            builds = await plan_builds(context, current, name, Selection(refs=[ref]), trigger)
        except BadInput as error:
            await _record_unplanned(context, current, name, ref, str(error))
        else:
            await requeue_unsent(context, builds)
            await queue_runs(context, builds)
    await notes.put(WATCH_STATES, repository, name, now)
    if now.schedule is None:
        return None
    return max((next_time(now.schedule, now.at) - context.now()).total_seconds(), 0)


async def _redate_builds(context: Context, repository: str, channel: str) -> None:
    """Backdate queued builds whose creation time is in the future, as after a clock jump.

    Otherwise they would supersede builds that are really newer.
    """
    now, runs = context.now(), context.db.runs
    ahead = now + timedelta(seconds=TOLERANCE_SECONDS)
    found = await runs.columns(
        "id", repository=repository, channel=channel, state="queued", since=ahead
    )
    for place, row in enumerate(found, 1):
        await runs.set(row.id, created_at=now - timedelta(microseconds=place))


async def _snapshot(
    context: Context, current: InForce, name: str, before: WatchState
) -> WatchState:
    """Read a channel's refs and variables. A source that cannot be read keeps its last refs."""
    policy, channel = current.policy, current.policy.channels[name]
    at, heads = context.now(), {}
    for source in (policy.sources[source_name] for source_name in channel.sources):
        definition = " ".join([source.repository, *source.refs, source.versions])
        try:
            heads[definition] = await heads_of(context, current.repository, source)
        except BadInput as error:
            await _record_unplanned(context, current, name, source.refs[0], str(error))
            if definition in before.heads:
                heads[definition] = before.heads[definition]
    newest = await variables.resolve(context, policy, channel, variables.watched(policy, channel))
    return WatchState(at=at, heads=heads, schedule=channel.schedule, variables=newest)


async def _record_unplanned(
    context: Context, current: InForce, name: str, ref: str, error: str
) -> None:
    """Record why a channel's ref was not built, at most once a day."""
    repository, channel = current.repository, current.policy.channels[name]
    workflow, branch = current.policy.workflows[channel.workflows[0]], current.info.default_branch
    unplanned = UnplannedRef(
        id=build_id_of(repository, name, ref, error, f"{context.now():%Y-%m-%d}"),
        repository=repository,
        channel=name,
        workflow=channel.workflows[0],
        file=workflow.file,
        policy_sha256=current.sha256,
        state="refused",
        error=f"Nothing was built. {error}",
        created_at=context.now(),
        cells=(Cell(workflow.platforms[0], channel.python[0], plain(ref, 100)),),
        branch=branch,
        branch_sha=await git.branch_head(await context.github(repository), branch),
    )
    if await queue_runs(context, [unplanned]):
        log.warning("ref not built", ref=ref, error=error)
