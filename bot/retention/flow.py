"""Removing releases older than `release_days` daily, in short steps between promotions."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import datetime, timedelta

from bot import words
from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.recovery.renames import is_own
from bot.db.database import Database
from bot.db.notes import Kind
from bot.errors import Unavailable, WheelgateError
from bot.index.fence import Fence, Stale
from bot.index.ledger import Publication, list_promotions, read_yanks
from bot.index.removals import removed_files
from bot.known_good import indexes
from bot.known_good.site import Site, sites_of
from bot.logs import log
from bot.model import Model
from bot.policy.model import Policy
from bot.releases import holds
from bot.releases.model import OPEN, ChannelStore, RetentionReport, channels_of
from bot.releases.reconcile.decisions import refresh_decisions
from bot.releases.reconcile.pages import forget_links
from bot.releases.renames import is_surely_renamed
from bot.retention import rules, survey
from bot.retention.removal import RemovalPlan, plan_removal, remove
from bot.retention.rules import NeededFiles, ReleaseSummary, is_removing
from bot.store.urls import open_store
from bot.wheels.layout import name_of
from bot.wheels.receipt import Removal
from bot.work.context import Context
from bot.work.keys import ReleaseKey, reconciling
from bot.work.queue import Messages, Transaction, Wake

EVERY, AFTER_ERROR = timedelta(days=1), timedelta(hours=1)
READ_BATCH, REMOVE_BATCH = 100, 25
"""How many releases one step summarises, and how many it removes."""
MAX_NAMES = 200
MAX_CLOCK_LEAD = timedelta(hours=1)


class RetentionPass(Model):
    """The progress of a channel's daily removal, kept in the database between its steps."""

    repository: str
    channel: str
    report: RetentionReport
    next_at: datetime | None = None
    """When the next retention pass is due, or None while this one is under way."""
    visited: tuple[str, ...] = ()
    writing: tuple[str, ...] = ()
    """The ids of the releases being removed, whose removal must be finished after a crash."""


PASSES = Kind("retention-pass", RetentionPass)
SUMMARIES = Kind("release-summary", ReleaseSummary)
"""A cache of receipts' summaries, by store and receipt id. A lost one is made again."""


async def latest_report(
    db: Database, repository: str, name: str, policy: Policy
) -> RetentionReport | None:
    """Return the report of a channel's latest retention pass, or None if it had nothing to do."""
    channel = policy.channels[name]
    if not (channel.release and channel.release_days):
        return None
    last = await db.notes.get(PASSES, channel.release, f"{repository} {name}")
    return last.report if last and (last.report.releases or last.report.error) else None


async def promote_then_run_retention(
    promote: Callable[..., Awaitable[float | None]],
    context: Context,
    key: ReleaseKey,
    messages: Messages,
) -> float | None:
    """Process a release store's promotions, and then one step of retention, in one work item."""
    for last in await context.db.notes.all(PASSES, key.store):
        if last.writing:
            await advance(context, key.store, last.repository, last.channel)
    try:
        pause = await promote(context, key, messages, take_over=_finish_removal)
    except Exception:
        # Sweeps send no message to a store that keeps failing, so look at each of its channels.
        for repository in context.config.repositories:
            with suppress(WheelgateError):
                if current := await policies.in_force(context, repository):
                    for channel in channels_of(current.policy, key.store):
                        await advance(context, key.store, repository, channel)
        raise
    for swept in sorted({(message["repository"], message["channel"]) for message in messages}):
        await advance(context, key.store, *swept)
    return pause


async def _finish_removal(context: Context, place: ChannelStore) -> None:
    """Finish a removal that was cut short, before a promotion can come to rely on its files."""
    if marks := (await context.blocking(Fence, place.destination)).marks:
        where = place.store, place.repository, place.channel
        error = await advance(context, *where, begun=marks[0].removal)
        if (await context.blocking(Fence, place.destination)).marks:
            raise Unavailable(f"Promotions wait for a removal that is half done. {error or ''}")


async def advance(
    context: Context, store: str, repository: str, channel: str, *, begun: Removal | None = None
) -> str | None:
    """Run one step of a channel's retention pass, if one is due or a removal has `begun`.

    An error is stored in the pass's report, and its message is returned.
    """
    if not context.config.served(repository):
        return None
    current = await policies.in_force(context, repository)
    found = current.policy.channels.get(channel) if current else None
    if not (current and found and found.release == store):
        return None
    last = await context.db.notes.get(PASSES, store, f"{repository} {channel}")
    now, shadow = context.now(), context.in_shadow(repository)
    writing = last.writing if last and not shadow else ()
    held = await holds.hold_of(context.db, repository, channel)
    paused = bool(held or current.info.policy_error or not found.release_days)
    unfinished = begun or (last.report if last and writing else None)
    days = unfinished and unfinished.release_days if paused else found.release_days
    if not (days and context.config.repositories[repository].allows(store)):
        return None
    report = RetentionReport(at=now, release_days=days, shadow=shadow)
    state = RetentionPass(repository=repository, channel=channel, report=report, writing=writing)
    if last and (last.report.release_days, last.report.shadow) == (days, shadow):
        if last.next_at is None:
            state = last
        elif now < last.next_at <= now + EVERY and not begun:
            return None
    step = _RemovalStep(
        context, ChannelStore(repository, channel, found.destination), current.policy
    )
    try:
        await step.run(state, paused=paused)
    except Stale as error:
        log.warning("removal overtaken", store=store, details=[str(error)])
    except Exception as error:
        unforeseen = not isinstance(error, WheelgateError)
        log.warning("retention failed", store=store, error=str(error), exc_info=unforeseen)
        report = report.replace(error=str(error) or repr(error))
        writing = step.writing or state.writing
        await step.save(state.replace(writing=writing, next_at=now + AFTER_ERROR, report=report))
        return report.error
    return None


class _RemovalStep:
    def __init__(self, context: Context, place: ChannelStore, policy: Policy) -> None:
        self.context, self.place, self.policy = context, place, policy
        self.db, self.destination = context.db, place.destination
        self.writing: tuple[str, ...] = ()

    async def save(self, state: RetentionPass) -> None:
        name = f"{state.repository} {state.channel}"
        await self.db.notes.put(PASSES, self.place.store, name, state)

    async def run(self, state: RetentionPass, *, paused: bool) -> None:
        """Remove one batch of old releases. While `paused`, only finish removals already begun."""
        context, report = self.context, state.report
        fence = None if report.shadow else await context.blocking(Fence, self.destination)
        fenced = [marks.id for marks in fence.marks] if fence else []
        passes = await self.db.notes.all(PASSES, self.place.store)
        releases = await self._summaries([*fenced, *(x for other in passes for x in other.writing)])
        if releases is None:
            return await self._save_and_wake(state)
        ours, yanked = await self._ours(releases), await self._yanked()
        newest = rules.newest_targets(ours, yanked)
        due = [] if paused else rules.due_releases(ours, self._cutoff(report), newest, yanked)
        if due:
            await self._check_clock()
            if await self._is_held_in_store():
                due = []
        # A fenced removal may be another channel's, so finish it without removing further cells.
        newest |= {release.id: set(release.targets) for release in releases if release.id in fenced}
        passed = {*state.visited, *await self._being_copied_onward()}
        begun = [r.id for r in ours if is_removing(r) or (r.removal and r.id in state.writing)]
        ids = list(dict.fromkeys(fenced + begun + [r.id for r in due if r.id not in passed]))
        batch = ids[: max(REMOVE_BATCH, len({*fenced, *begun}))]
        if batch:
            removal = Removal(at=context.now(), release_days=report.release_days)
            needed = await self._needed_files()
            plan = await context.blocking(
                plan_removal, self.destination, batch, releases, newest, removal, needed
            )
            if fence and (plan.has_work or fenced or begun):
                await context.blocking(fence.claim)
                held = due and await self._is_held_in_store()
                if held or (await self._yanked(), await self._needed_files()) != (yanked, needed):
                    return await self._save_and_wake(state)
                self.writing = tuple(batch)
                await self.save(state.replace(writing=self.writing))
                await self._remove(fence, plan)
            report = _report_with(report, plan)
        visited = (*state.visited, *batch)
        state = state.replace(report=report, visited=visited, writing=())
        if len(ids) > len(batch) and not report.shadow:
            return await self._save_and_wake(state)
        report = report.replace(unexamined=len(ids) - len(batch))
        await self.save(state.replace(report=report, visited=(), next_at=report.at + EVERY))
        if report.releases:
            log.info(
                "retention", store=self.place.store, outcome=report.summary, first=report.names
            )
        return None

    async def _remove(self, fence: Fence, plan: RemovalPlan) -> None:
        context = self.context
        done = await context.blocking(remove, plan, fence)
        for site in self._sites():
            if context.may_write(self.place.repository, site.destination.store):
                await context.blocking(indexes.refresh, site)
        await self._record(done)

    async def _yanked(self) -> set[str]:
        store = open_store(self.destination.home)
        return set((await self.context.blocking(read_yanks, store)).yanked_receipts())

    async def _is_held_in_store(self) -> bool:
        """Whether the channel is on hold. It reads the store, since the database may be behind."""
        repository, channel = self.place.repository, self.place.channel
        await refresh_decisions(self.context, repository, channel)
        return await holds.hold_of(self.db, repository, channel) is not None

    async def _check_clock(self) -> None:
        """Raise if the server's clock is far ahead of GitHub's, which makes releases look old."""
        lead = timedelta(seconds=-(await self.context.github(self.place.repository)).api.skew)
        if lead > MAX_CLOCK_LEAD:
            raise Unavailable(
                f"The server's clock is {words.count(round(lead / timedelta(hours=1)), 'hour')} "
                "ahead of GitHub's, so no release is removed. Correct the clock."
            )

    async def _save_and_wake(self, state: RetentionPass) -> None:
        await self.save(state)
        again = reconciling(self.place.repository, self.place.channel)
        await self.context.wake(Wake(ReleaseKey(self.place.store), again))

    async def _summaries(self, writing: Collection[str]) -> list[ReleaseSummary] | None:
        """Return a summary of each promotion in the store, rereading the receipts in `writing`.

        One call reads a limited batch of receipts. It returns None while further calls are needed.
        """
        context, store = self.context, open_store(self.destination.home)
        listed = await context.blocking(list_promotions, store)
        known = {s.id: s for s in await self.db.notes.all(SUMMARIES, self.place.store)}
        unread = sorted(x for x in listed if x not in known or known[x].finished != listed[x])
        # A draft's files may have landed since, and a removal may have gone on.
        changing = (s for s in known.values() if is_removing(s) or not (s.finished or s.is_gone))
        ids = {*unread[:READ_BATCH], *writing, *(s.id for s in changing)} & listed.keys()
        read = await self._record(await context.blocking(survey.read_or_refuse, store, sorted(ids)))
        known |= {summary.id: summary for summary in read}
        return None if len(unread) > READ_BATCH else [known[id_] for id_ in listed]

    async def _record(self, found: list[Publication]) -> list[ReleaseSummary]:
        """Copy these promotions' removals to the database, and store their summaries."""
        records, where = self.db.promotions, self.destination
        await forget_links(self.db, where, removed_files((begun.receipt for begun in found), where))
        for receipt in (p.receipt for p in found if p.finished and p.receipt.removal):
            known = await records.first(id=receipt.id, state="released")
            if known and known.receipt != (copy := receipt.replace(repository=known.repository)):
                build = await self.db.builds.first(id=known.build_id)
                wakes = announcements(build, urgent=False) if build else []
                await records.set(known.id, *wakes, receipt=copy)
        summaries = await self.context.blocking(lambda: [survey.summarise(where, p) for p in found])

        def remember(tx: Transaction) -> None:
            for release in summaries:
                self.db.notes.put_in(tx, SUMMARIES, self.place.store, release.id, release)

        await self.db.work.commit(remember)
        return summaries

    async def _ours(self, releases: list[ReleaseSummary]) -> list[ReleaseSummary]:
        """Select the channel's releases, including those that it made under a former name."""
        place = self.place
        rows = await self.db.promotions.columns("id", store=place.store, channel=place.channel)
        named = rules.of_channel(releases, place.channel, {row.id for row in rows})
        last = {r.channel: r.id for r in sorted(named, key=lambda r: (r.finished, r.at))}
        for name in last.keys() - {place.channel}:
            if not await is_surely_renamed(self.context, place, last[name]):
                named = [release for release in named if release.channel != name]
        names = {release.repository for release in named}
        own = {name for name in names if await is_own(self.context, self.place.repository, name)}
        return [release for release in named if release.repository in own]

    def _cutoff(self, report: RetentionReport) -> datetime:
        """Return the time before which releases are old enough to remove.

        A release stays at least a day longer than the `soak_hours` of any onward channel.
        """
        takers = (c for c in self.policy.channels.values() if c.takes_from == self.place.channel)
        soaks = (timedelta(hours=c.soak_hours) + EVERY for c in takers if c.soak_hours)
        return report.at - max([timedelta(days=report.release_days), *soaks])

    async def _being_copied_onward(self) -> set[str]:
        """Return the ids of the releases that a promotion to an onward channel has yet to copy."""
        waiting = await self.db.promotions.find(repository=self.place.repository, state=OPEN)
        return {promotion.source_id for promotion in waiting if promotion.source_id}

    def _sites(self) -> list[Site]:
        """List the known-good indexes that may link to this store's files."""
        return [site for site in sites_of(self.policy) if site.channel.release == self.place.store]

    async def _needed_files(self) -> NeededFiles:
        """Collect what waiting promotions include, and what they or known-good builds require."""
        builds: list[dict[str, str]] = []
        states = (*OPEN, "unapproved")
        for promotion in await self.db.promotions.find(store=self.place.store, state=states):
            verdict = (await self.db.builds.get(promotion.build_id)).verdict
            manifests = (m for cell in (verdict.cells if verdict else ()) for m in cell.manifests)
            builds += [{file.name: m.folder_of(file) for file in m.files} for m in manifests]
            if source := await self.db.promotions.first(id=promotion.source_id):
                files = source.receipt.files if source.receipt else ()
                builds.append({file.name: file.url.removesuffix(file.name) for file in files})
        names = {name for build in builds for name in build}
        for site in self._sites():
            for entries in (await self.context.blocking(indexes.read_all, site)).values():
                builds += [
                    {file.name: entry.folder_of(file) for file in entry.files} for entry in entries
                ]
        return await self.context.blocking(survey.files_needed_by, builds, names)


def _report_with(report: RetentionReport, plan: RemovalPlan) -> RetentionReport:
    ids = [begun.receipt.id for begun in plan.marked if is_removing(begun.receipt)]
    names = (*report.names, *sorted({name_of(key) for key in plan.deleted}))
    return report.replace(
        releases=(*report.releases, *ids),
        files=report.files + len(plan.deleted),
        size=report.size + plan.size,
        names=names[:MAX_NAMES],
    )
