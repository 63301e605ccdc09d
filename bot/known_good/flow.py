"""Updating a channel's known-good indexes as runs pass or fail, and after holds and discards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from hashlib import sha256
from itertools import chain

from structlog.contextvars import bound_contextvars

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.builds.recovery.restore import LOOK_BACK
from bot.db.notes import Kind
from bot.gate.facts import Run
from bot.gate.verdict import Verdict
from bot.known_good import indexes, listing
from bot.known_good.admission import admit
from bot.known_good.model import Entry, IndexRecord
from bot.known_good.newest import NEWEST, newest_offers
from bot.known_good.released import ReleaseView
from bot.known_good.rules import PassedTarget, built_at, has_lapsed, is_news, passed_targets
from bot.known_good.site import Site
from bot.logs import log
from bot.model import Model
from bot.releases import holds
from bot.releases.model import Released
from bot.releases.reconcile.decisions import discards_of, refresh_decisions
from bot.store.base import in_parallel
from bot.work.context import Context
from bot.work.keys import KnownGoodKey
from bot.work.queue import TURN_SECONDS, Messages, Transaction, Wake

READ_SECONDS = 20 * 60
"""The minimum time between two reads of an unfinished run from GitHub, to save API calls."""
WAIT_SECONDS, LONGEST_SECONDS = 300, 3600
"""The shortest and longest pause between checks of a waiting build, which may hash its wheels."""


class Backlog(Model):
    """A channel's pending work on its known-good indexes, kept in the database."""

    store: str
    due: dict[int, float] = {}
    """For each run that may have targets to add, the time at which to check it."""
    read_at: dict[int, float] = {}
    written: str = ""
    """A hash of the index records, pages and release store, from when the pages last matched."""
    caught_up: bool = False
    """False if recent runs must be rescanned, since their verdicts may have been missed."""


BACKLOG = Kind("known-good-backlog", Backlog)


async def wakes_for(context: Context, before: Build, run: Run, verdict: Verdict) -> list[Wake]:
    """Return the work-queue wake-ups that update the known-good indexes after a new verdict."""
    if before.commit:
        return []
    wakes = await holds.known_good_wakes(context, before.repository, before.channel, run.id)
    ended = run.finished and not (before.run and before.run.finished)
    if not (ended or is_news(before.verdict, verdict)):
        return []
    if not wakes:
        await _mark_rescan_needed(context, before.repository, before.channel)
    return wakes


async def _mark_rescan_needed(context: Context, repository: str, channel: str) -> None:
    """Make the next update rescan recent runs. This is for when no index can be written now."""
    backlog = await context.db.notes.get(BACKLOG, repository, channel)
    if backlog and backlog.caught_up:
        await context.db.notes.put(BACKLOG, repository, channel, backlog.replace(caught_up=False))


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    """Queue a released run for the known-good indexes, which skipped it if it needed approval."""
    build = event.build
    if event.terms.channel.known_good and not event.old_news:
        tx.wake(Wake(KnownGoodKey(build.repository, build.channel), {"run": build.run_id}))


async def update(context: Context, key: KnownGoodKey, messages: Messages) -> float | None:
    repository, current = key.repository, await policies.in_force(context, key.repository)
    channel = current.policy.channels.get(key.channel) if current else None
    store = channel.known_good if channel else None
    if not (current and store and context.may_write(repository, store)):
        await _mark_rescan_needed(context, repository, key.channel)
        return None
    run_ids = {message["run"] for message in messages}
    backlog = await context.db.notes.get(BACKLOG, repository, key.channel)
    if backlog is None or backlog.store != store:
        backlog = Backlog(store=store)
    if not backlog.caught_up:
        where = {"repository": repository, "channel": key.channel}
        recent = await context.db.builds.columns("run_id", **where, since=context.now() - LOOK_BACK)
        run_ids |= {row.run_id for row in recent if row.run_id}
    site = Site(current.policy, key.channel)
    return await _IndexUpdate(context, current, site, backlog).run(run_ids)


@dataclass
class _IndexUpdate:
    """One update of a channel's known-good indexes: it withdraws, adds, then writes the pages."""

    context: Context
    current: InForce
    site: Site
    backlog: Backlog
    failures: list[Exception] = field(default_factory=list)
    """Errors to raise at the end, so that one run's failure delays no other run or removal."""

    @property
    def repository(self) -> str:
        return self.current.repository

    async def run(self, run_ids: set[int]) -> float | None:
        now, rescan = self.context.clock(), not self.backlog.caught_up
        due = self.backlog.due | dict.fromkeys(run_ids, now)
        ready = sorted(run for run, at in due.items() if not 0 < at - now <= LONGEST_SECONDS)
        known = defaultdict[int, list[Entry]](list)
        if ready or rescan:
            found = await self.context.blocking(indexes.read_all, self.site)
            for entry in chain(*found.values()):
                known[entry.run_id].append(entry)
        await self._bar(await self._failed({r: known[r] for r in known if rescan or r in run_ids}))
        await self._save(due=due, caught_up=True)
        if ready and not await self._is_held():
            for run_id in ready:
                await self._try(run_id, known[run_id])
        await self._write_pages()
        if self.failures:
            raise self.failures[0]
        return min((at - now for at in self.backlog.due.values() if at > now), default=None)

    async def _try(self, run_id: int, known: Sequence[Entry]) -> None:
        try:
            with bound_contextvars(run_id=run_id):
                pause = await self._add(run_id, known)
        except Exception as error:
            self.failures.append(error)
            return
        others = {run: at for run, at in self.backlog.due.items() if run != run_id}
        await self._save(due=others | ({run_id: self.context.clock() + pause} if pause else {}))

    async def _save(self, **changes: object) -> None:
        if (changed := self.backlog.replace(**changes)) != self.backlog:
            self.backlog = changed
            await self.context.db.notes.put(BACKLOG, self.repository, self.site.name, changed)

    async def _is_held(self) -> bool:
        """Whether the channel is on hold, or this server may not write its release store."""
        if not await refresh_decisions(self.context, self.repository, self.site.name):
            return True
        return await holds.hold_of(self.context.db, self.repository, self.site.name) is not None

    async def _bar(self, entries: Sequence[Entry]) -> None:
        if entries:
            await self.context.blocking(indexes.bar, self.site, entries)
            log.info("no longer known-good", targets=[f"{e.label} {e.family}" for e in entries])
            await self._note_newest(await self.context.blocking(indexes.read_all, self.site))

    async def _failed(self, by_run: Mapping[int, Sequence[Entry]]) -> list[Entry]:
        """Find the entries whose runs are discarded or no longer pass, from the database alone."""
        db, failed = self.context.db, list[Entry]()
        discarded = {d.run_id for d in await discards_of(db, self.repository, (), self.site.name)}
        for run_id, entries in by_run.items():
            build = await db.builds.first(repository=self.repository, run_id=run_id)
            if run_id in discarded:
                failed += entries
            elif build and build.run and (verdict := build.verdict):
                seen = (entry for entry in entries if entry.run_attempt <= build.run.attempt)
                failed += [entry for entry in seen if has_lapsed(entry, verdict)]
        return failed

    async def _add(self, run_id: int, known: Sequence[Entry]) -> float | None:
        """Add a run's newly passed targets to the indexes. Returns the seconds until a recheck."""
        context, now = self.context, self.context.clock()
        build = await context.db.builds.first(repository=self.repository, run_id=run_id)
        if not (build and build.run and (new := self._new_targets(build, build.run, known))):
            return None
        if self.current.info.policy_error:
            return WAIT_SECONDS
        left = self.backlog.read_at.get(run_id, -READ_SECONDS) + READ_SECONDS - now
        if not build.run.finished and 0 < left <= READ_SECONDS:
            return left
        found = await admit(context, self.current, build, new)
        if found.verdicts:
            recent = {r: at for r, at in self.backlog.read_at.items() if now - at < READ_SECONDS}
            await self._save(read_at=recent | {run_id: now})
        await self._bar([e for e in known if any(has_lapsed(e, v) for v in found.verdicts)])
        # The checks took a while, and a hold may have come meanwhile.
        if found.entries and await self._is_held():
            return WAIT_SECONDS
        bars = ReleaseView(self.site).bars
        if entries := await context.blocking(lambda: [e for e in found.entries if not bars(e)]):
            await context.blocking(indexes.add, self.site, entries)
            log.info("known-good", targets=[f"{e.label} {e.family}" for e in entries])
        age = now - build.run.updated_at.timestamp()
        return min(max(age / 10, WAIT_SECONDS), LONGEST_SECONDS) if found.waits else None

    def _new_targets(self, build: Build, run: Run, known: Sequence[Entry]) -> list[PassedTarget]:
        """List the passed targets that have no entry yet, unless their files expire soon."""
        age = timedelta(days=self.site.channel.staging_days, seconds=-2 * TURN_SECONDS)
        entered = {(entry.cell, entry.family, entry.location) for entry in known}
        passed = passed_targets(None if build.is_stand_in else build.verdict)
        new = (target for target in passed if target.identity not in entered)
        return [target for target in new if self.context.now() - built_at(target.build, run) < age]

    async def _write_pages(self) -> None:
        """Rewrite the known-good pages if they, their records or the release store have changed."""
        context, site, released = self.context, self.site, ReleaseView(self.site)
        offers = await newest_offers(context.db, self.repository, site.name)

        def fingerprint() -> str:
            prefixes = [indexes.RECORDS, *indexes.index_names(site)]
            stored = [sorted(etags.items()) for etags in in_parallel(site.store.versions, prefixes)]
            text = repr((self.current.sha256, stored, released.fingerprint(offers)))
            return sha256(text.encode()).hexdigest()

        if (before := await context.blocking(fingerprint)) == self.backlog.written:
            return
        await self._note_newest(found := await context.blocking(indexes.refresh, site, released))
        # Drop barred entries that no yank or discard covers, so that their runs are judged again.
        barred = [entry for entry in chain(*found.values()) if entry.barred]
        if freed := await context.blocking(lambda: [e for e in barred if not released.bars(e)]):
            await self._save(due=self.backlog.due | {entry.run_id: 0 for entry in freed})
            await context.blocking(indexes.forget, site, freed)
            await context.wake(Wake(KnownGoodKey(self.repository, site.name)))
        await self._save(written=before if before == await context.blocking(fingerprint) else "")

    async def _note_newest(self, found: Mapping[str, Sequence[Entry]]) -> None:
        """Copy each index's newest build of each cell to the database."""
        offers = (listing.newest(listing.listed(entries)).values() for entries in found.values())
        record = IndexRecord(entries=tuple(listing.by_age(chain(*offers))[::-1]))
        await self.context.db.notes.put(NEWEST, self.repository, self.site.name, record)
