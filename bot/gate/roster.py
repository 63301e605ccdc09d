"""Matches a run's jobs, manifests and evidence to the cells, builds and legs they belong to."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from bot.gate.facts import Job, RunFacts
from bot.gate.histories import JobHistory, histories
from bot.gate.terms import BuildOrLeg, Terms
from bot.policy.cell import Cell
from bot.policy.job_names import NameMatch
from bot.policy.legs import leg_of, values_of
from bot.policy.plan import all_cells, plan_cells
from bot.policy.refs import matrix_order
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import EVERY, Manifest

Record = Manifest | Evidence


class RecordsAndJobs(NamedTuple):
    """The records and jobs that a run has for one build or leg."""

    records: list[Record]
    """The manifests or evidence that no later record has superseded, newest first."""
    author: JobHistory | None
    """The job that wrote the newest of `records`, if that job is known."""
    named: list[JobHistory]
    """The jobs whose names match this build or leg by `build_job` or `test_job`, failures first."""

    @property
    def evidence(self) -> list[Evidence]:
        return [record for record in self.records if isinstance(record, Evidence)]

    @property
    def history(self) -> JobHistory | None:
        """The job that decides this build or leg. If several match, an unsuccessful one wins."""
        if self.author in self.named and self.named[0].job.succeeded:
            return self.author
        return self.named[0] if self.named else self.author


def _repeats(record: Record, other: Record) -> bool:
    """Whether a record duplicates `other`, or is an earlier upload of the same job's evidence."""
    if isinstance(record, Evidence) and isinstance(other, Evidence):
        has_id = record.check_run_id or record.commands
        if has_id and record.check_run_id == other.check_run_id:
            return other.extends(record)
    return record == other


class Roster:
    """A run's records and jobs, indexed by the build or leg that each belongs to."""

    def __init__(self, terms: Terms, facts: RunFacts) -> None:
        self.terms, self.facts, self.jobs = terms, facts, histories(facts.jobs)
        self.records: dict[BuildOrLeg, list[Record]] = defaultdict(list)
        self.named: dict[BuildOrLeg, list[JobHistory]] = defaultdict(list)
        self.ambiguous: list[str] = []
        """The job names that match a pattern, but do not identify one build or leg."""
        self._by_check_run: dict[int, JobHistory] = {}
        self._by_runner: dict[tuple[str | None, int], list[JobHistory]] = defaultdict(list)
        for history in self.jobs:
            for job in history.listings:
                self._by_check_run[job.check_run_id] = history
            for job in history.executions:
                self._by_runner[job.runner_name, job.run_attempt].append(history)
        self._uploads: dict[int, datetime | None] = {}
        for artifact in facts.artifacts or ():
            self._uploads[id(artifact.evidence)] = artifact.created_at
            if record := artifact.manifest or artifact.evidence:
                known = self.records[terms.place_of(record)]
                if not any(_repeats(record, other) for other in known):
                    known[:] = [*(other for other in known if not _repeats(other, record)), record]
        self._read_names()
        self.claims = {place: self._claim(place) for place in (*self.named, *self.records)}
        self.claims_of: dict[Cell, dict[BuildOrLeg, RecordsAndJobs]] = defaultdict(dict)
        self.ties: dict[JobHistory, list[BuildOrLeg]] = defaultdict(list)
        """The builds and legs that each job belongs to, going by its records or its name."""
        for place, claim in self.claims.items():
            self.claims_of[place.cell][place] = claim
            for history in dict.fromkeys(filter(None, (claim.author, *claim.named))):
                self.ties[history].append(place)
        self.cells, self.excluded = self._cells()

    def claim(self, place: BuildOrLeg) -> RecordsAndJobs:
        return self.claims.get(place) or RecordsAndJobs([], None, [])

    def author_of(self, record: Record) -> JobHistory | None:
        """Find the job that wrote a record, by its check run id or else by its runner's name."""
        if record.run_id != self.facts.run_id:
            return None
        if record.check_run_id in self._by_check_run:
            return self._by_check_run[record.check_run_id]
        found = (
            self._by_runner.get((record.runner, record.run_attempt), []) if record.runner else []
        )
        return found[0] if len(found) == 1 else None

    def is_corrected(self, record: Record) -> bool:
        """Whether a re-run of its job has superseded a record.

        Evidence of a failure is superseded only if the re-run left a newer record.
        """
        if (author := self.author_of(record)) is None:
            return False
        if not (isinstance(record, Evidence) and record.is_red):
            return author.standing.run_attempt > record.run_attempt
        return any(
            later.run_attempt > record.run_attempt and self.author_of(later) is author
            for later in chain(*self.records.values())
        )

    def uploaded_at(self, evidence: Evidence) -> datetime | None:
        """Return the time at which the artifact with this evidence was uploaded."""
        return self._uploads[id(evidence)]

    def evidence_of(self, place: BuildOrLeg, job: Job) -> Evidence | None:
        """Return the evidence that a leg's job wrote in the run attempt that `job` belongs to."""
        found = (record for record in self.records.get(place, ()) if isinstance(record, Evidence))
        return next((record for record in found if record.run_attempt == job.run_attempt), None)

    def _claim(self, place: BuildOrLeg) -> RecordsAndJobs:
        records = self.records.get(place, [])
        named = sorted(self.named.get(place, ()), key=lambda history: history.job.succeeded)
        authors = filter(None, (*map(self.author_of, records), *named))
        if stood := [history.job.run_attempt for history in authors if history.taken_along]:
            records = [record for record in records if record.run_attempt <= min(stood)]
        attempts = [record.run_attempt for record in records]
        latest = max(attempts, default=0)

        def stands(record: Record) -> bool:
            """Whether a record still counts, or a re-run of the same job has superseded it.

            Conflicting records from a single attempt are never superseded.
            """
            if record.run_attempt == latest or attempts.count(record.run_attempt) > 1:
                return True
            if self.author_of(record):
                return not self.is_corrected(record)
            is_red = isinstance(record, Evidence) and record.is_red
            return is_red and not self._was_retried(record.run_attempt, named)

        found = sorted(filter(stands, records), key=lambda record: -record.run_attempt)
        return RecordsAndJobs(found, next(filter(None, map(self.author_of, found)), None), named)

    def _was_retried(self, attempt: int, named: list[JobHistory]) -> bool:
        """Whether the unidentified job that wrote failing evidence in `attempt` was surely re-run.

        That is certain if every job of the attempt was re-run, or if one of `named`, the jobs whose
        names match the leg, ran to its end and was then re-run.
        """
        all_ran_again = True
        for history in self.jobs:
            for job in (job for job in history.executions if job.run_attempt == attempt):
                again = history.standing.run_attempt > attempt or job.never_ran
                ended = job.conclusion in ("success", "failure") and not job.ending
                if again and ended and history in named:
                    return True
                all_ran_again &= again
        return all_ran_again

    def has_silent_rerun(self, attempt: int) -> bool:
        """Whether an unidentified job may have re-run after `attempt` and left no record.

        True if more such jobs were re-run than wrote new records. Records from the same runner and
        attempt are taken to come from one job.
        """
        untied = (history.standing for history in self.jobs if history not in self.ties)
        unknown = (claim for claim in self.claims.values() if claim.records and not claim.history)
        writers = {(claim.records[0].runner, claim.records[0].run_attempt) for claim in unknown}
        new = sum(written_in > attempt for _, written_in in writers)
        return sum(job.run_attempt > attempt and not job.never_ran for job in untied) > new

    @cached_property
    def shared_builds(self) -> list[BuildOrLeg]:
        """The builds whose files, such as sdists, are added to every cell of their ref."""
        builds = (place for place in self.records if place.leg is None)
        return [place for place in builds if place.cell.platform == place.cell.python == EVERY]

    @cached_property
    def shared_reports(self) -> set[str]:
        """The fingerprints of the JUnit files that appear in the evidence of more than one leg."""
        found = (record for claim in self.claims.values() for record in claim.records[:1])
        stamps = (
            {r.stamp for r in record.reports} for record in found if isinstance(record, Evidence)
        )
        return {stamp for stamp, legs in Counter(chain(*stamps)).items() if stamp and legs > 1}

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
            self.named[BuildOrLeg(cell, values.get("family"), leg)].append(history)

    def _known_values(self, readings: Iterable[NameMatch]) -> dict[str, Collection[str]]:
        """Map each job-name placeholder to its possible values, to complete truncated job names.

        The values also fill in placeholders that a name pattern leaves out.
        """
        terms, staged = self.terms, [cell.values for cell in self._staged_cells()]
        named = [*(cell.values for cell in terms.cells), *(reading.whole for reading in readings)]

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
        """The cells that have a manifest, and whose platform and axes fit the workflow."""
        terms, cells = self.terms, {place.cell for place in self.records if place.leg is None}
        fitting = (cell for cell in cells if dict(cell.axes).keys() == terms.channel.matrix.keys())
        return {cell for cell in fitting if cell.platform in terms.workflow.platforms}

    def _cells(self) -> tuple[list[Cell], set[Cell]]:
        """Return the cells to judge, and the run's cells that the policy excludes."""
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
        planned = plan_cells(terms.policy, terms.channel, terms.workflow.platforms, refs)
        return [plan.cell for plan in planned]
