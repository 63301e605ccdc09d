"""Deciding from job webhooks whether a run must be read from GitHub and judged again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bot.builds.progress import JobNews
from bot.gate.blocking import BlockingJobs, has_failed
from bot.gate.facts import Job, RunFacts
from bot.gate.histories import JobHistory
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.known_good.rules import passed_targets

SPARE_READINGS = 10
"""How many successful jobs, beyond two per build, may each cause a read of the whole run."""


def _rank(job: Job) -> int:
    return {"completed": 2, "in_progress": 1}.get(job.status, 0)


def news(known: Iterable[Job], told: Iterable[Job]) -> list[Job]:
    """Return the webhooks' jobs (`told`) that have progressed further than the `known` jobs.

    The result does not depend on the order in which the webhooks arrived.
    """
    ranks = {job.id: _rank(job) for job in known}
    latest = {job.id: job for job in sorted(told, key=_rank)}
    return [job for job in latest.values() if _rank(job) > ranks.get(job.id, -1)]


class Events:
    """New job events of a run, compared with its last verdict and its known jobs."""

    def __init__(self, terms: Terms, verdict: Verdict, known: RunFacts, new: Sequence[Job]) -> None:
        self._terms, self._verdict, self._new = terms, verdict, {job.id for job in new}
        self._listed = {job.id for job in known.jobs}
        self.jobs = tuple({job.id: job for job in (*known.jobs, *new)}.values())
        self._roster = Roster(terms, replace(known, jobs=self.jobs))
        self._blocking = BlockingJobs(self._roster)
        self._changed = [entry for entry in self._roster.jobs if entry.job.id in self._new]
        self._counted = [entry for entry in self._changed if entry in self._blocking.counted]

    @property
    def has_failure(self) -> bool:
        return any(map(self._blocks, self._counted))

    @property
    def has_results(self) -> bool:
        """True if a job has ended or the cells have changed, so reading the run would show more."""
        cells = {cell.cell for cell in self._verdict.cells}
        return any(entry.job.done for entry in self._changed) or cells != set(self._roster.cells)

    def shown(self) -> Iterator[JobNews]:
        for history in self._changed:
            job, places = history.job, self._roster.ties.get(history, ())
            if history in self._counted or not job.done:
                yield from [JobNews(job=job, **at._asdict()) for at in places] or [JobNews(job=job)]

    def call_for_reading(self) -> bool:
        """Whether to read the run from GitHub now, without waiting for the timer.

        True if the events may change what ships, is blocked or is known-good, or start other work.
        """
        if all(entry.job.done for entry in self._blocking.counted):
            return True
        # The verdict still holds the earlier result of a job that is run again.
        if any(entry.listings[1:] and entry.job.id not in self._listed for entry in self._changed):
            return True
        return any(map(self._needs_reading, self._counted))

    def _needs_reading(self, history: JobHistory) -> bool:
        of_cell = self._blocking.of_cell
        cells = [cell for cell in self._verdict.cells if history in of_cell[cell.cell]]
        if any(cell.state == "passed" for cell in cells):
            return True
        if self._blocks(history):
            return self._failure_needs_reading(history, cells)
        if not history.job.done:
            return False
        if self._verdict.scope == "cell":
            pending = (cell.cell for cell in cells if cell.state == "pending")
            if any(all(entry.job.done for entry in of_cell[cell]) for cell in pending):
                return True
        return history.job.succeeded and self._is_awaited(history, cells or self._verdict.cells)

    def _blocks(self, history: JobHistory) -> bool:
        """True for a job that failed, and for a build or leg that was skipped."""
        skipped = history.job.conclusion == "skipped" and history in self._roster.ties
        return skipped or has_failed(self._roster, history)

    def _failure_needs_reading(self, history: JobHistory, cells: Sequence[CellVerdict]) -> bool:
        """Whether a job's failure requires reading the run now.

        Usually it does not if every cell that the job affects is blocked already.
        """
        verdict, channel = self._verdict, self._terms.channel
        if not self._is_lost(cells) or channel.retry.cancel_hopeless:
            return True
        if not channel.known_good:
            return False
        held = {cell.cell: self._blocking.of_cell[cell.cell][history] for cell in cells}
        offered = (target for target in passed_targets(verdict) if target.cell.cell in held)
        return history.job.run_attempt > 1 or any(
            held[target.cell.cell] in (None, target.family) for target in offered
        )

    def _is_awaited(self, history: JobHistory, cells: Sequence[CellVerdict]) -> bool:
        """Tell if a successful job may unblock other work, so the run should be read now.

        It may be a build that a follow-up or an early upload waits for, or the run's first passing
        test for a known-good index.
        """
        verdict, channel, workflow = self._verdict, self._terms.channel, self._terms.workflow
        places = self._roster.ties.get(history, ())
        is_build = any(place.leg is None for place in places)
        awaits_builds = channel.follow_ups or (channel.release and not self._is_lost(cells))
        if is_build and awaits_builds:
            return True
        # Only a read shows if this is such a job. The limit keeps that from costing a read per job.
        green = sum(entry.job.succeeded for entry in self._blocking.counted)
        if green > SPARE_READINGS + 2 * sum(len(cell.builds) for cell in verdict.cells):
            return False
        may_test = not workflow.test_job or any(place.leg is not None for place in places)
        if may_test and channel.known_good and not any(passed_targets(verdict)):
            return True
        unbuilt = not cells or "pending" in {job.outcome for cell in cells for job in cell.builds}
        return bool(awaits_builds and unbuilt and not workflow.build_job)

    def _is_lost(self, cells: Sequence[CellVerdict]) -> bool:
        """True if none of these cells can ship without a re-run."""
        if self._verdict.scope == "cell" and cells:
            return all(cell.state == "blocked" for cell in cells)
        return self._verdict.state == "blocked"
