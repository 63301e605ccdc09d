"""Labelling failures as infrastructure, flaky, new or chronic. It never changes a verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from bot.gate.facts import Job
from bot.gate.verdict import Verdict
from bot.policy.cell import Cell
from bot.policy.legs import leg_label
from bot.policy.model import KnownFailure
from bot.releases.model import LastRelease
from bot.retries.causes import Cause, Causes, Fault
from bot.retries.failures import Failure, failures, unstarted
from bot.retries.model import Diagnosis, Label, TestDiagnosis
from bot.retries.outcomes import JobOutcome, RunOutcomes
from bot.stars import matches_any
from bot.wheels.known_failures import entry_for, in_force

CHRONIC_RUNS = 3
"""How many failed runs in a row, this one included, make a failure chronic."""

Labelled = tuple[Label, str]
_WORST_FIRST: tuple[Label, ...] = ("new", "unknown", "chronic", "flaky")


class PastJob(NamedTuple):
    run: RunOutcomes
    job: JobOutcome

    def __str__(self) -> str:
        return f"run {self.run.run_id} of {self.run.at:%Y-%m-%d}"


class History(NamedTuple):
    """The earlier runs of one workflow in one channel, and each cell's last release."""

    runs: Sequence[RunOutcomes]
    releases: Mapping[Cell, LastRelease]
    expired: Sequence[RunOutcomes] = ()
    """Older runs, reduced to each target's last good and first bad results."""


_Siblings = defaultdict[object, list[PastJob]]


def _sibling_key(job: JobOutcome | Failure) -> object:
    """Return a grouping key that is equal for jobs that differ only in Python version or leg."""
    return job.cell.platform, job.cell.ref, job.cell.axes, job.family, job.is_build


def _siblings(runs: Iterable[RunOutcomes], platforms: Sequence[str]) -> _Siblings:
    """Group past jobs that differ only in Python version or leg, newest first.

    `platforms` are the workflow's current platforms, in case one was renamed.
    """
    found = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.order, reverse=True):
        for job in run.on(platforms).jobs:
            found[_sibling_key(job)].append(PastJob(run, job))
    return found


def diagnose(verdict: Verdict, causes: Causes, past: History | None) -> tuple[Diagnosis, ...]:
    """Label each failure of a verdict. `past` is None if the history could not be read."""
    platforms, found = causes.terms.workflow.platforms, []
    recent = _siblings(past.runs if past else (), platforms)
    older = _siblings(past.expired if past else (), platforms)
    for failure in failures(verdict):
        cause = causes.of(failure.job, failure.place)
        earlier = past and _JobHistory(failure, recent, older, past.releases.get(failure.cell))
        entries = causes.terms.policy.known_failures_of(failure.cell, failure.family or "")
        own = _diagnose(failure.job, cause, earlier, in_force(entries, causes.terms.day))
        lacks = past is None and cause.kind == "real"
        place = {"cell": failure.cell, "family": failure.family, "leg": leg_label(failure.leg)}
        found.append(own.replace(**place, lacks_history=lacks))
    for job in filter(None, (other.job for other in verdict.failed_jobs)):
        own = _diagnose(job, cause := causes.of(job), None)
        found.append(own.replace(evidence=_NO_RECORD) if cause.kind == "real" else own)
    return (*found, *_lost_ignored_jobs(verdict, causes))


def _lost_ignored_jobs(verdict: Verdict, causes: Causes) -> Iterator[Diagnosis]:
    """Diagnose `ignore_jobs` jobs whose loss may have kept a build or test from starting.

    Only jobs that failed for infrastructure reasons or were cancelled by fail-fast are included.
    """
    roster, ignored = causes.roster, causes.terms.workflow.ignore_jobs
    if not (ignored and roster.facts.finished) or (verdict.cells and not unstarted(verdict)):
        return
    for job in (history.job for history in roster.jobs if history not in roster.ties):
        if job.failed and matches_any(ignored, job.name):
            own = _diagnose(job, causes.of(job), None)
            if own.label == "infrastructure" or own.by_fail_fast:
                yield own


def _diagnose(
    job: Job | None,
    cause: Cause,
    earlier: "_JobHistory | None",
    entries: Sequence[KnownFailure] = (),
) -> Diagnosis:
    tests = []
    for test in cause.tests:
        label, evidence = earlier.of_test(test.name) if earlier else _UNKNOWN
        tests.append(
            TestDiagnosis(
                name=test.name,
                message=test.message,
                label=label,
                evidence=evidence,
                listable=test.listable,
                listed=test.listable and bool(entry_for(entries, test.name)),
            )
        )
    label, evidence = _of_tests(tests, cause.unlisted) if tests else _of_job(cause, earlier)
    return Diagnosis(
        cell=None,
        family=None,
        label=label,
        evidence=evidence,
        job=job.name if job else "",
        job_id=job.id if job else 0,
        cause=cause.text,
        tests=tuple(tests),
        by_fail_fast=cause.fault is Fault.FAIL_FAST,
        elsewhere=cause.fault is Fault.ELSEWHERE,
    )


_NO_RECORD = "No record ties it to a build or a leg, so it has no history."
_UNKNOWN: Labelled = ("unknown", "Earlier runs could not be looked up.")


def _of_job(cause: Cause, earlier: "_JobHistory | None") -> Labelled:
    if cause.fault is Fault.ELSEWHERE:
        return "unknown", "It has no failed test of its own."
    if cause.kind == "no_result":
        return "unknown", f"It {cause.text}, which says nothing about the code."
    if cause.kind == "infrastructure":
        return (earlier and earlier.broken_runner()) or ("infrastructure", f"It {cause.text}.")
    return earlier.of_job(cause) if earlier else _UNKNOWN


def _of_tests(tests: Sequence[TestDiagnosis], unlisted: int) -> Labelled:
    """Give a job the most serious label of its failed tests. It is flaky only if they all are."""
    worst = min(tests, key=lambda test: _WORST_FIRST.index(test.label))
    if worst.label == "flaky" and unlisted:
        return "unknown", f"Its evidence leaves {unlisted} of the failed tests unnamed."
    return worst.label, f"{worst.name}: {worst.evidence}"


class _JobHistory:
    """One job's outcomes in earlier runs, used to label its present failure."""

    def __init__(
        self, failure: Failure, recent: _Siblings, older: _Siblings, release: LastRelease | None
    ) -> None:
        def own(jobs: Iterable[PastJob]) -> list[PastJob]:
            place = failure.cell.key, failure.leg
            return [past for past in jobs if (past.job.cell.key, past.job.leg) == place]

        self._ref, self._leg = recent[_sibling_key(failure)], failure.leg
        self._cell = own(self._ref)
        self._results = [past for past in self._cell if past.job.ending != "infrastructure"]
        self._older = own(older[_sibling_key(failure)])
        self._release = release if release and self._passed_at(release, failure) else None

    def _passed_at(self, release: LastRelease, failure: Failure) -> bool:
        """True if the job is known to have run and passed in the build that was promoted."""
        known = (*self._cell, *self._older)
        if then := [past.job for past in known if past.run.run_id == release.run_id]:
            return then[0].ending == "passed"
        if any(past.run.run_id == release.run_id for past in self._ref):
            return False
        if failure.is_build and failure.family is None:
            return True
        return not failure.leg and failure.family in release.tests

    def broken_runner(self) -> Labelled | None:
        streak = list(takewhile(lambda past: past.job.ending == "infrastructure", self._cell))
        return _chronic(streak, "The infrastructure has failed it")

    def of_job(self, cause: Cause) -> Labelled:
        return self._label(
            counts=lambda job: True,
            failed=lambda job: job.ending == "real",
            flaked=lambda job: (
                job.leg == self._leg and not cause.unlisted and cause.signature in job.flaky_causes
            ),
        )

    def of_test(self, name: str) -> Labelled:
        def failed(job: JobOutcome) -> bool:
            return name in job.tests or name in job.known

        def counts(job: JobOutcome) -> bool:
            # A job that failed without a full report says nothing about a test that it omits.
            complete = bool(job.tests) and not job.unlisted
            return job.ending == "passed" or complete or failed(job)

        return self._label(counts=counts, failed=failed, flaked=lambda job: name in job.flaky_tests)

    def _label(
        self,
        *,
        counts: Callable[[JobOutcome], bool],
        failed: Callable[[JobOutcome], bool],
        flaked: Callable[[JobOutcome], bool],
    ) -> Labelled:
        results = [past for past in self._results if counts(past.job)]
        older = [past for past in self._older if counts(past.job)]
        streak = list(takewhile(lambda past: failed(past.job), results))
        if chronic := _chronic(streak, "It has failed"):
            longer = len(streak) == len(results) and older and failed(older[0].job)
            return "chronic", chronic[1] + (f" It also failed in {older[0]}." if longer else "")
        if flake := next((past for past in self._ref if flaked(past.job)), None):
            return "flaky", f"It failed, then passed on a retry, in {flake}."
        results += older
        streak = list(takewhile(lambda past: failed(past.job), results))
        also = f" It also failed in {streak[-1]}." if streak else ""
        release = self._release
        failed_in = {past.run.run_id for past in results if failed(past.job)}
        # A promoted build may have had it as a known failure.
        if release and release.run_id not in failed_in:
            where = f"run {release.run_id} on {release.at:%Y-%m-%d}"
            return "new", f"It is new since the last promotion, of {where}.{also}"
        if len(results) > len(streak):
            return "new", f"It did not fail in {results[len(streak)]}.{also}"
        return "unknown", f"No earlier run of this cell has passed it.{also}"


def _chronic(streak: Sequence[PastJob], what: str) -> Labelled | None:
    if len(streak) + 1 < CHRONIC_RUNS:
        return None
    return "chronic", f"{what} in {len(streak) + 1} runs in a row, since {streak[-1]}."
