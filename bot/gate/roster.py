"""Sorting a run's records and jobs into its cells, builds and legs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from bot.gate.facts import Job, RunFacts
from bot.gate.histories import JobHistory, histories
from bot.gate.terms import Place, Terms
from bot.policy.cell import Cell
from bot.policy.job_names import NameMatch
from bot.policy.legs import leg_of, values_of
from bot.policy.plan import all_cells, plan_cells
from bot.policy.refs import matrix_order
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import EVERY, Manifest

Record = Manifest | Evidence


class Claim(NamedTuple):
    """What a run has for one build or leg."""

    records: list[Record]
    """Its records that no later one has replaced, the latest first."""
    author: JobHistory | None
    """The job that the first of them names."""
    named: list[JobHistory]
    """The jobs that a pattern ties to it, one that did not succeed first."""

    @property
    def history(self) -> JobHistory | None:
        """The job that decides. Of several that a pattern names, each must have succeeded."""
        if self.author in self.named and self.named[0].job.succeeded:
            return self.author
        return self.named[0] if self.named else self.author


def _repeats(record: Record, other: Record) -> bool:
    """True if a record was uploaded twice, or is what a job had before it added to `other`."""
    if isinstance(record, Evidence) and isinstance(other, Evidence):
        has_id = record.check_run_id or record.commands
        if has_id and record.check_run_id == other.check_run_id:
            return other.extends(record)
    return record == other


class Roster:
    def __init__(self, terms: Terms, facts: RunFacts) -> None:
        self.terms, self.facts, self.jobs = terms, facts, histories(facts.jobs)
        self.records: dict[Place, list[Record]] = defaultdict(list)
        self.named: dict[Place, list[JobHistory]] = defaultdict(list)
        self.ambiguous: list[str] = []
        """The names that fit a pattern, and do not tell one place."""
        self._by_check_run: dict[int, JobHistory] = {}
        self._by_runner: dict[tuple[str | None, int], list[JobHistory]] = defaultdict(list)
        for history in self.jobs:
            for job in history.listings:
                self._by_check_run[job.check_run_id] = history
            for job in history.executions:
                self._by_runner[job.runner_name, job.run_attempt].append(history)
        for record in filter(None, (x.manifest or x.evidence for x in facts.artifacts or ())):
            known = self.records[terms.place_of(record)]
            if not any(_repeats(record, each) for each in known):
                known[:] = [*(each for each in known if not _repeats(each, record)), record]
        self._uploads = {id(x.evidence): x.created_at for x in facts.artifacts or () if x.evidence}
        self._read_names()
        self.claims = {place: self._claim(place) for place in (*self.named, *self.records)}
        self.ties: dict[JobHistory, list[Place]] = defaultdict(list)
        for place, claim in self.claims.items():
            for history in dict.fromkeys(filter(None, (claim.author, *claim.named))):
                self.ties[history].append(place)
        self.cells, self.excluded = self._cells()

    def claim(self, place: Place) -> Claim:
        return self.claims.get(place) or Claim([], None, [])

    def author_of(self, record: Record) -> JobHistory | None:
        """The job that a record names: by its check run, or as the only one of its runner."""
        if record.run_id != self.facts.run_id:
            return None
        if record.check_run_id in self._by_check_run:
            return self._by_check_run[record.check_run_id]
        found = (
            self._by_runner.get((record.runner, record.run_attempt), []) if record.runner else []
        )
        return found[0] if len(found) == 1 else None

    def is_corrected(self, record: Record) -> bool:
        """Whether a record's job has run again and, if the record is red, left a newer one."""
        if (author := self.author_of(record)) is None:
            return False
        if not (isinstance(record, Evidence) and record.is_red):
            return author.standing.run_attempt > record.run_attempt
        newer = (
            x for xs in self.records.values() for x in xs if x.run_attempt > record.run_attempt
        )
        return any(self.author_of(each) is author for each in newer)

    def uploaded_at(self, evidence: Evidence) -> datetime | None:
        """When GitHub got one of the run's evidence records."""
        return self._uploads[id(evidence)]

    def evidence_of(self, place: Place, job: Job) -> Evidence | None:
        """The evidence that one execution of a leg's job left."""
        found = (x for x in self.records.get(place, ()) if x.run_attempt == job.run_attempt)
        return next((each for each in found if isinstance(each, Evidence)), None)

    def _claim(self, place: Place) -> Claim:
        records = self.records.get(place, [])
        named = sorted(self.named.get(place, ()), key=lambda each: each.job.succeeded)
        authors = filter(None, (*map(self.author_of, records), *named))
        if stood := [each.job.run_attempt for each in authors if each.taken_along]:
            records = [each for each in records if each.run_attempt <= min(stood)]
        attempts = [each.run_attempt for each in records]
        latest = max(attempts, default=0)

        def stands(record: Record) -> bool:
            """A later attempt replaces neither two that differ, nor another job's record."""
            if record.run_attempt == latest or attempts.count(record.run_attempt) > 1:
                return True
            if self.author_of(record):
                return not self.is_corrected(record)
            is_red = isinstance(record, Evidence) and record.is_red
            return is_red and not self._was_retried(record.run_attempt, named)

        found = sorted(filter(stands, records), key=lambda each: -each.run_attempt)
        return Claim(found, next(filter(None, map(self.author_of, found)), None), named)

    def _was_retried(self, attempt: int, named: list[JobHistory]) -> bool:
        """Whether the job behind a failure that names none is sure to have run again.

        That is so if all have, or the one that a pattern names and that was not cut short.
        """
        ran = {h: job for h in self.jobs for job in h.executions if job.run_attempt == attempt}
        again = {h for h, job in ran.items() if h.standing.run_attempt > attempt or job.never_ran}
        ended = (ran[each] for each in again.intersection(named))
        return again == ran.keys() or any(
            job.conclusion in ("success", "failure") and not job.ending for job in ended
        )

    def has_silent_rerun(self, attempt: int) -> bool:
        """Whether more unknown jobs ran after an attempt than are sure to have left a record.

        One job may leave many, so records of one runner and attempt count once.
        """
        untied = (each.standing for each in self.jobs if each not in self.ties)
        records = (x.records[0] for x in self.claims.values() if x.records and not x.history)
        new = len({(x.runner, x.run_attempt) for x in records if x.run_attempt > attempt})
        return sum(job.run_attempt > attempt and not job.never_ran for job in untied) > new

    @cached_property
    def shared_builds(self) -> list[Place]:
        """The places of the manifests whose files join every cell of their ref."""
        builds = (place for place in self.records if place.leg is None)
        return [x for x in builds if x.cell.platform == x.cell.python == EVERY]

    @cached_property
    def shared_reports(self) -> set[str]:
        """The stamps of the report files that several legs offer as their own."""
        found = (x for claim in self.claims.values() for x in claim.records[:1])
        stamps = ({r.stamp for r in each.reports} for each in found if isinstance(each, Evidence))
        return {x for x, legs in Counter(chain(*stamps)).items() if x and legs > 1}

    def _read_names(self) -> None:
        terms = self.terms
        readings = [
            (history, reading, is_test)
            for history in self.jobs
            for is_test, read in ((False, terms.read_build_job), (True, terms.read_test_job))
            if (reading := read(history.job.name))
        ]
        known = self._known_values(reading for _, reading, _ in readings) if readings else {}
        keys = list(values_of(terms.workflow.test_matrix))
        for history, reading, is_test in readings:
            wanted = ["python", "ref", *terms.axes, *(keys if is_test else ())]
            wanted += ["family"] if is_test or terms.builds_per_family else []
            if (values := reading.completed(wanted, known)) is None:
                self.ambiguous.append(history.job.name)
                continue
            cell = terms.cell(values["python"], values["ref"], values)
            leg = leg_of({key: values[key] for key in keys}) if is_test else None
            self.named[Place(cell, values.get("family"), leg)].append(history)

    def _known_values(self, readings: Iterable[NameMatch]) -> dict[str, Collection[str]]:
        """What a placeholder can stand for where a name leaves it out or cuts it short."""
        terms, staged = self.terms, [cell.values for cell in self._staged_cells()]
        named = [*(cell.values for cell in terms.cells), *(each.whole for each in readings)]

        def among(rows: Iterable[Mapping[str, str]], axis: str) -> set[str]:
            return {row[axis] for row in rows if row.get(axis)}

        refs = among(named, "ref")
        refs |= {terms.ref} if terms.ref else set() if terms.cells else among(staged, "ref")
        refs = refs or set(() if terms.channel.sources else terms.channel.refs)
        known: dict[str, Collection[str]] = {"ref": refs, "family": terms.policy.families}
        # An axis that job names leave out has one value, which exclusions may have left it.
        planned = [cell.values for cell in self._planned(refs)]
        whole = terms.workflow.fan_out and not terms.partial
        for axis, values in {"python": terms.channel.python, **terms.axes}.items():
            found = among([*named, *planned] if whole else named, axis)
            known[axis] = found or among(staged, axis) or among(planned, axis) or values
        return known | values_of(terms.workflow.test_matrix)

    def _staged_cells(self) -> set[Cell]:
        """The cells of the manifests, if they have the workflow's platform and axes."""
        terms, cells = self.terms, {place.cell for place in self.records if place.leg is None}
        fitting = (cell for cell in cells if dict(cell.axes).keys() == terms.channel.matrix.keys())
        return {cell for cell in fitting if cell.platform in terms.workflow.platforms}

    def _cells(self) -> tuple[list[Cell], set[Cell]]:
        """The cells to judge, and those of the run that the policy excludes."""
        terms = self.terms
        seen = {place.cell for place in self.claims} - set(terms.cells)
        excluded = set(filter(terms.excludes, seen))
        found = {place.cell for place in self.named}
        cells = (
            set(terms.cells) | (found | (set() if terms.cells else self._staged_cells())) - excluded
        )
        if terms.workflow.fan_out and not terms.partial:
            refs = {cell.ref for cell in cells}
            if terms.ref:
                refs.add(terms.ref)
            elif terms.channel.scope == "run":
                refs.update(terms.channel.refs)
            cells.update(self._planned(refs))
            if not terms.cells:  # Someone else chose the matrix, and may have built these too.
                excluded |= set(all_cells(terms.channel, terms.workflow.platforms, refs)) - cells
        return sorted(cells, key=matrix_order), excluded

    def _planned(self, refs: Iterable[str]) -> list[Cell]:
        terms = self.terms
        return [
            x.cell for x in plan_cells(terms.policy, terms.channel, terms.workflow.platforms, refs)
        ]
