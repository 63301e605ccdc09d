"""Storing the outcomes of runs, and comparing a run's failures with them."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import ValidationError

from bot.builds.model import Build
from bot.builds.policies import REPOSITORIES
from bot.db.database import Database
from bot.db.notes import Kind
from bot.gate.facts import RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.logs import log
from bot.model import Model
from bot.releases.latest import last_releases
from bot.retries.advice import ByTarget, advise, passing_patterns
from bot.retries.breakage import TargetKey, breakages, outdated, trimmed, with_breakages
from bot.retries.causes import Causes
from bot.retries.failures import failures
from bot.retries.model import Breakage, CellAdvice, Diagnosis
from bot.retries.outcomes import RunOutcomes, run_outcomes
from bot.retries.triage import History, diagnose
from bot.work.keys import READ, RunKey
from bot.work.queue import Transaction, Wake


class GoodAndBadRuns(Model):
    """Each target's last good and first bad results, which outlive the runs' full outcomes."""

    runs: tuple[RunOutcomes, ...] = ()


GOOD_AND_BAD = Kind("landmarks", GoodAndBadRuns, keep_days=400)
"""Stores the last good and first bad builds per repository, channel, workflow, ref and branch."""


@dataclass(frozen=True)
class RunHistory:
    """Compares one judged run with the stored outcomes of earlier runs, and stores its own."""

    db: Database
    build: Build
    terms: Terms
    facts: RunFacts
    verdict: Verdict

    @cached_property
    def _causes(self) -> Causes:
        return Causes(self.terms, self.facts, self.build.retry_log.requeued)

    @property
    def _is_regular(self) -> bool:
        """Whether the build is ordinary: not for a pull request, nor customised by a command."""
        return not (self.build.commit or self.build.fork or self.build.request.custom)

    async def triage(self) -> tuple[Diagnosis, ...]:
        """Label each failure (flaky, new and so on), and find what changed since it last passed."""
        db, build, verdict = self.db, self.build, self.verdict
        if verdict.state != "blocked":
            return ()
        if not (cells := {failure.cell for failure in failures(verdict)}):
            return diagnose(verdict, self._causes, History((), {}))
        try:
            own, site = await self._outcomes()
            own = [run for run in own if any(cell.ref == run.ref for cell in cells)]
            rows, recent = await self._earlier(own)
            releases = await last_releases(db, build, cells)
            order = build.created_at, self.facts.run_id
            later = {self.facts.run_id, *(row.run_id for row in rows if row.order > order)}
            expired: list[RunOutcomes] = []
            if not build.commit:
                for run in own:
                    kept = await db.notes.get(GOOD_AND_BAD, build.repository, _note_name(run))
                    expired += (old for old in _expired(kept, run, rows) if old.order < order)
        except Exception as error:
            # The verdict must still be stored and shown.
            log.warning("history not read", error=str(error))
            return diagnose(verdict, self._causes, None)
        before = {cell: last for cell, last in releases.items() if last.run_id not in later}
        found: dict[TargetKey, Breakage] = {}
        if self._is_regular:
            for run in own:
                past = _same_branch(run, [*expired, *recent])
                found |= breakages(run, past, self.terms.workflow.platforms, site)
        diagnoses = diagnose(verdict, self._causes, History(recent, before, expired))
        return with_breakages(diagnoses, found)

    async def advice(self, diagnoses: Sequence[Diagnosis]) -> tuple[CellAdvice, ...]:
        """Suggest `[[known_failure]]` entries to add for chronic failures, or to drop as fixed."""
        targets = (target for cell in self.verdict.cells for target in cell.targets)
        has_passes = any(leg.listed_passes for target in targets for leg in target.legs)
        if not (self._is_regular and (diagnoses or has_passes)):
            return ()
        passing: ByTarget = {}
        if has_passes:
            try:
                own, _ = await self._outcomes()
                passing = passing_patterns(own, (await self._earlier(own))[1])
            except Exception as error:
                log.warning("history not read", error=str(error))
        return advise(self.verdict, self._causes, diagnoses, passing)

    async def remember(self) -> None:
        """Store the run's outcomes so far, unless a fork started it or a command customised it."""
        build, records = self.build, self.db.records(RunOutcomes)
        if build.fork or build.request.custom:
            return
        try:
            stored = await records.find(**build.place, run_id=self.facts.run_id)
            own, _ = await self._outcomes()
            for run in (run for run in own if run not in stored and (run.jobs or stored)):
                if build.commit:
                    await records.put(run)
                else:
                    ids = await records.columns("run_id", **build.place, ref=run.ref)
                    pull_runs = await self._pull_run_ids(ids)
                    await self.db.work.commit(partial(_store, self.db, run, pull_runs))
        except ValidationError as error:
            # A row that cannot be read must not keep a verdict from being stored.
            log.warning("history not written", error=str(error))

    async def _outcomes(self) -> tuple[list[RunOutcomes], str]:
        """Return the run's outcomes for each ref, and the web address of its GitHub host."""
        build, info = self.build, await self.db.notes.get(REPOSITORIES, self.build.repository)
        elsewhere = info and build.branch != info.default_branch
        trial = build.branch if elsewhere and build.observed and not build.commit else ""
        site = info.url.rsplit("/", 2)[0] if info else ""
        return run_outcomes(build, self.facts.run_id, self.verdict, self._causes, trial), site

    async def _earlier(self, own: list[RunOutcomes]) -> tuple[list[RunOutcomes], list[RunOutcomes]]:
        """Return two lists: all stored outcomes of these refs, and the comparable earlier ones."""
        refs = [run.ref for run in own]
        rows = await self.db.records(RunOutcomes).find(**self.build.place, ref=refs)
        others = {own[0].run_id, *await self._pull_run_ids(rows)}
        before = (row for row in rows if row.order < own[0].order and row.run_id not in others)
        return rows, [row for row in before if row.trial in ("", own[0].trial)]

    async def _pull_run_ids(self, rows: Sequence[RunOutcomes]) -> set[int]:
        """Return the ids of the pull request runs in `rows`, to leave out of the history.

        The set is empty if this build is itself for a pull request.
        """
        if self.build.commit or not rows:
            return set()
        where = {"repository": self.build.repository, "run_id": [row.run_id for row in rows]}
        runs = await self.db.runs.columns("run_id", "commit", **where)
        return {run.run_id for run in runs if run.commit}


def _store(db: Database, run: RunOutcomes, pull_runs: Collection[int], tx: Transaction) -> None:
    """Store a run's outcomes, and update its ref's last good and first bad builds.

    If that changes the triage of later runs, they are queued to be read again.
    """
    records, name = db.records(RunOutcomes), _note_name(run)
    db.notes.add_in(tx, GOOD_AND_BAD, run.repository, name, GoodAndBadRuns())
    kept = db.notes.get_locked_in(tx, GOOD_AND_BAD, run.repository, name)
    place = run.model_dump(include={"repository", "channel", "workflow", "ref"})
    rows = [row for row in records.find_in(tx.db, **place) if row.run_id not in pull_runs]
    others = _same_branch(run, (row for row in rows if row.run_id != run.run_id))
    runs = [*_expired(kept, run, [run, *rows]), *others, run]
    records.put_in(tx, run)
    db.notes.put_in(tx, GOOD_AND_BAD, run.repository, name, GoodAndBadRuns(runs=trimmed(runs)))
    was = next((row for row in rows if row.run_id == run.run_id), None)
    tx.wake(*(Wake(RunKey(run.repository, id_), READ) for id_ in outdated(was, run, others)))


def _note_name(run: RunOutcomes) -> str:
    return json.dumps([run.channel, run.workflow, run.ref, run.trial])


def _same_branch(run: RunOutcomes, others: Iterable[RunOutcomes]) -> list[RunOutcomes]:
    return [other for other in others if (other.ref, other.trial) == (run.ref, run.trial)]


def _expired(
    kept: GoodAndBadRuns | None, run: RunOutcomes, rows: Iterable[RunOutcomes]
) -> list[RunOutcomes]:
    """Return the last-good and first-bad runs in `kept` whose full outcomes have been deleted."""
    live = {row.run_id for row in rows if row.ref == run.ref}
    return [old for old in (kept.runs if kept else ()) if old.run_id not in live]
