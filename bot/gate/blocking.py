"""Works out which cells each job can block, and whether all of a cell's jobs have ended."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import starmap

from bot import words
from bot.gate.facts import GREEN
from bot.gate.histories import JobHistory
from bot.gate.jobs import unless_succeeded
from bot.gate.reasons import Code, Reason
from bot.gate.records import is_left_out, needs_records
from bot.gate.roster import Roster
from bot.gate.terms import BuildOrLeg
from bot.policy.cell import Cell
from bot.stars import matches_any

QUIET = timedelta(minutes=2)
"""How long to wait for further jobs to appear, before a cell passes in an unfinished run.

GitHub lists a job only some time after the last of its `needs` has ended.
"""
NAMED_JOBS = 10


class BlockingJobs:
    """The jobs of a run that must succeed, and the cells that each would block."""

    def __init__(self, roster: Roster) -> None:
        self.roster, self.terms, self.facts = roster, roster.terms, roster.facts
        self.needs_records = needs_records(self.terms, self.facts)
        self.of_cell: dict[Cell, dict[JobHistory, str | None]] = defaultdict(dict)
        """The jobs that can block each cell, each with its family if it concerns only one."""
        self.counted: list[JobHistory] = []
        self.settles_at: datetime | None = None
        """The earliest time at which a cell's wait for further jobs (see QUIET) ends."""
        self._bypassed_queued: list[JobHistory] = []
        self._built = set(roster.cells)
        if not self.terms.released:
            self._built &= {place.cell for place in roster.claims if place.leg is None}
        self._cells = {*roster.cells, *roster.excluded}
        self._axes: dict[str, dict[str, set[Cell]]] = defaultdict(lambda: defaultdict(set))
        for cell in self._cells:
            for axis, value in cell.values.items():
                self._axes[axis][value].add(cell)
        self._is_left_out = cache(partial(is_left_out, roster))
        self._unexplained = cache(self._name_unexplained)
        for history in roster.jobs:
            self._add(history)
        self.run_has_ended = self.facts.finished or (
            bool(self._bypassed_queued) and self._is_quiet(self.counted)
        )
        """True if the run is finished, or only queued jobs of bypassed targets remain."""

    def _add(self, history: JobHistory) -> None:
        roster, terms, job = self.roster, self.terms, history.standing
        places = roster.ties.get(history, ())
        if not places and matches_any(terms.workflow.ignore_jobs, job.name):
            return
        # A matrix that is cancelled before it is expanded is listed under a name that none keeps.
        gone = history.listings[-1].run_attempt < self.facts.attempt and not places
        if self.facts.finished and (job.succeeded or (gone and history.had_no_runner)):
            return
        found = [(place.cell, place.family) for place in places] or self._by_name(job.name)
        targets = [target for target in found if not self._is_left_out(*target)]
        if found and not targets:
            return
        if targets and history.had_no_runner and all(starmap(self._is_bypassed, targets)):
            self._bypassed_queued += [] if job.done else [history]
            return
        self.counted.append(history)
        if job.succeeded and terms.channel.scope == "run":
            return  # It holds no cell, and cells do not end one by one.
        if places and not self._built.issuperset(cell for cell, _ in targets):
            # The run has no build of its cell, so it may be about any wheels, as with abi3.
            targets = [(cell, None) for cell in roster.cells]
        for cell, family in targets:
            known = self.of_cell[cell].get(history, family)
            self.of_cell[cell][history] = family if known == family else None

    def _by_name(self, name: str) -> list[tuple[Cell, str | None]]:
        """List the (cell, family) pairs that a job may belong to, going by words in its name.

        A family of None means all families. A name that matches no cell belongs to every cell.
        """
        terms, cells = self.terms, set(self._cells)
        for by_value in self._axes.values():
            if named := [found for value, found in by_value.items() if _has_word(name, value)]:
                cells &= set().union(*named)
        known = terms.policy.families if terms.policy.has_families else {}
        is_named = partial(_has_word, name)
        families = [family for family in known if any(map(is_named, terms.chips(family)))]
        wanted: Sequence[str | None] = families or [None]
        return [(cell, family) for cell in cells or self.roster.cells for family in wanted]

    def _is_bypassed(self, cell: Cell, family: str | None) -> bool:
        families = [family] if family else self.terms.expect(cell).families
        return all(self.terms.bypass(cell, family) for family in families)

    def cells_of(self, history: JobHistory) -> dict[Cell, str | None]:
        """Return the cells that a job can block, each with its family if it concerns only one."""
        return {cell: jobs[history] for cell, jobs in self.of_cell.items() if history in jobs}

    def has_ended(self, cell: Cell) -> bool:
        """Whether all jobs that can block a cell have ended, and no further job can appear."""
        if self.run_has_ended or self.terms.channel.scope == "run":
            return self.run_has_ended
        return self._is_quiet(self.of_cell[cell])

    def _is_quiet(self, jobs: Collection[JobHistory]) -> bool:
        if not jobs or not all(history.job.done for history in jobs):
            return False
        ends = [history.job.completed_at for history in jobs]
        last, now = max(filter(None, ends), default=None), self.facts.read_at
        if last and now and now < last + QUIET:
            self.settles_at = min(self.settles_at or last + QUIET, last + QUIET)
            return False
        return True

    def failures(self, jobs: Iterable[tuple[JobHistory, str | None]]) -> Iterator[Reason]:
        """Yield a reason for each of these jobs that did not succeed, naming up to NAMED_JOBS."""
        faults = [(job, family) for job, family in jobs if has_failed(self.roster, job)]
        for history, family in faults[:NAMED_JOBS]:
            subject = f"Job '{history.job.name}'"
            fault = unless_succeeded(history, self.facts, "job", subject, family)
            yield from fault[1] if fault else ()
        if more := faults[NAMED_JOBS:]:
            message = f"{words.count(len(more), 'more job')} did not succeed."
            yield Reason(code=Code.JOB_FAILED, message=message)

    def after_failed_jobs(self, place: BuildOrLeg, advice: str) -> str:
        """Put the failed jobs that may explain a missing build or leg before the set-up advice.

        A job that fails before it leaves a record is not known to be that build or leg, and one
        that fails earlier in the run keeps the later jobs from starting.
        """
        if names := self._unexplained(place.cell, place.family):
            return f"Look first at what did not succeed: {names}. If that is not why: {advice}"
        return advice

    def _name_unexplained(self, cell: Cell, family: str | None) -> str:
        """Name the failed jobs of a cell and family that are not known to be a build or leg."""
        return words.some(
            f"'{history.job.name}'"
            for history, own in self.of_cell[cell].items()
            if None in (own, family) or own == family
            if has_failed(self.roster, history) and not self.roster.ties.get(history)
        )

    def wait(self, cell: Cell) -> Reason:
        """Return the reason why a cell with no blocker is still pending."""
        jobs = self.of_cell[cell] if self.terms.channel.scope == "cell" else self.counted
        if names := words.some(f"'{history.job.name}'" for history in jobs if not history.job.done):
            message = f"Every job must succeed, and these have not ended: {names}."
            return Reason(code=Code.OTHER_JOB_RUNNING, message=message, blocks=False)
        message = "The run has not ended, so a further job may yet appear."
        return Reason(code=Code.RUN_PENDING, message=message, blocks=False)


def has_failed(roster: Roster, history: JobHistory) -> bool:
    """Whether a job failed. A job that was unfinished when its run ended counts as failed."""
    job = history.standing
    return job.conclusion not in GREEN and (job.done or roster.facts.finished)


def _has_word(name: str, word: str) -> bool:
    """Whether a name contains a whole word: `gfx1151` in `test-gfx1151`, not `3.1` in `3.12`."""
    name, word = name.lower(), word.lower()
    if not word or word not in name:
        return False
    start = "(?<![0-9.])" if word[0].isdigit() else "(?<![a-z0-9])"
    return bool(re.search(f"{start}{re.escape(word)}(?![a-z0-9])", name))
