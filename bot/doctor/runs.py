"""Judges a workflow's recent runs, to find set-up mistakes that would block its next run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from difflib import get_close_matches

from bot.doctor.finding import Finding, Level
from bot.doctor.mending import mended_patterns
from bot.gate.facts import RunFacts
from bot.gate.judge import judge
from bot.gate.reasons import Code
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.toml_text import toml_line
from bot.words import duration, some

LONG_AFTER = timedelta(minutes=5)
MOVE_LATE_JOBS = "Move what needs the release into a follow-up, or a workflow of its own."

_SET_UP_MISTAKES: dict[Code, tuple[Level, str]] = {
    Code.NO_CELLS: ("error", "artifact_missing"),
    Code.FAN_OUT_NOT_SET: ("error", "fan_out_not_set"),
    Code.MANIFEST_MISSING: ("error", "artifact_missing"),
    Code.EVIDENCE_MISSING: ("error", "artifact_missing"),
    Code.EVIDENCE_UNMATCHED: ("error", "leg_unnamed"),
    Code.EVIDENCE_AMBIGUOUS: ("error", "leg_unnamed"),
    Code.JOB_AMBIGUOUS: ("error", "job_ambiguous"),
    Code.STEP_MISSING: ("error", "step_unmatched"),
    Code.STEP_SKIPPED: ("error", "step_unmatched"),
    Code.TEST_MISSING: ("warning", "leg_missing"),
    Code.TOO_MANY_SKIPPED: ("warning", "tests_skipped"),
    Code.MANIFEST_UNREADABLE: ("skipped", "artifact_unreadable"),
    Code.EVIDENCE_UNREADABLE: ("skipped", "artifact_unreadable"),
}
"""The gate's reasons that indicate a set-up mistake, each with the level and code to report."""


class Sample:
    """A recent finished run and its verdict, judged only on the cells that it built."""

    def __init__(self, terms: Terms, facts: RunFacts) -> None:
        if not any(artifact.manifest for artifact in facts.artifacts or ()):
            # With no manifest, and job names that do not give the cell, assume an arbitrary one.
            one = terms.channel.replace(python=terms.channel.python[:1], refs=("any",), sources=())
            terms = replace(terms, channel=one)
        self.terms, self.facts = replace(terms, partial=True), facts
        self.roster = Roster(self.terms, facts)
        self.verdict = judge(self.terms, facts)

    @property
    def has_build(self) -> bool:
        """Whether a build job passed. If none can be identified, whether the whole run passed."""
        builds = [build for cell in self.verdict.cells for build in cell.builds]
        if builds or self.roster.records or self.terms.workflow.build_job:
            return any(build.outcome == "passed" for build in builds)
        return {job.conclusion for job in self.facts.jobs} - {"skipped"} == {"success"}


def run_findings(subject: str, samples: Sequence[Sample]) -> Iterator[Finding]:
    """Report what would block a workflow's next run, going by its recent runs (newest first)."""
    if built := [sample for sample in samples if sample.has_build]:
        yield from _unmatched(subject, built[0], "test_job") or _blockers(subject, built[0])
        yield from _late_jobs(subject, built[0])
        yield from _unignored_failures(subject, built)
    elif unmatched := [f for sample in samples for f in _unmatched(subject, sample, "build_job")]:
        yield unmatched[0]
    else:
        message = "No recent run has a build that succeeded, so its jobs and records are unchecked."
        yield Finding("skipped", "no_recent_run", subject, message, "Look again after one.")


def _blockers(subject: str, sample: Sample) -> Iterator[Finding]:
    found: dict[Code, dict[str | None, str]] = defaultdict(dict)
    of_cells = (reason for cell in sample.verdict.cells for reason in cell.reasons)
    for reason in (*sample.verdict.reasons, *of_cells):
        if reason.code in _SET_UP_MISTAKES:
            found[reason.code].setdefault(reason.family, reason.message)
    # An artifact that has expired may have held any record.
    unreadable = [code for code in found if _SET_UP_MISTAKES[code][0] == "skipped"]
    for code in unreadable or found:
        families = some(filter(None, found[code]), 8) if sample.terms.policy.has_families else ""
        message = f"A run like {sample.facts.run_id} is blocked{families and ' by '}{families}."
        yield Finding(*_SET_UP_MISTAKES[code], subject, message, next(iter(found[code].values())))


def _unmatched(subject: str, sample: Sample, key: str) -> list[Finding]:
    """Report an error if the pattern under `key`, "build_job" or "test_job", matches no job.

    Where several of the policy's workflows share a file, the `build_job` of any of them may match.
    """
    terms, names = sample.terms, [job.name for job in sample.facts.jobs]
    pattern, workflows = getattr(terms.workflow, key), terms.policy.workflows.values()
    readers = [terms.read_test_job]
    if key == "build_job":
        siblings = (flow for flow in workflows if flow.file == terms.workflow.file)
        readers = [replace(terms, workflow=flow).read_build_job for flow in siblings]
    if not (pattern and names) or any(read(name) for read in readers for name in names):
        return []
    message = f"No job of run {sample.facts.run_id} matches {key} = '{pattern}'."
    remedy = f"Correct or delete {key}. The nearest names: {nearest_names(pattern, names)}."
    if mended := mended_patterns(terms, sample.roster).get(key):
        remedy += f" This would fit: {toml_line(key, mended)}"
    return [Finding("error", "job_unmatched", subject, message, remedy)]


def _unignored_failures(subject: str, samples: Sequence[Sample]) -> Iterator[Finding]:
    tied = {history.job.name for sample in samples for history in sample.roster.ties}
    red = [
        (failed.job.name, str(sample.facts.run_id))
        for sample in samples
        for failed in sample.verdict.failed_jobs
        if failed.job and failed.job.name not in tied
    ]
    if names := list(dict.fromkeys(name for name, _ in red)):
        runs = some(run for _, run in red)
        message = f"Every job must succeed, and in run {runs} these did not: {_quoted(names)}."
        line = toml_line("ignore_jobs", [*samples[0].terms.workflow.ignore_jobs, *names])
        remedy = f"Fix them. For those whose result need not count, give the workflow: {line}"
        yield Finding("warning", "job_not_ignored", subject, message, remedy)


def _late_jobs(subject: str, sample: Sample) -> Iterator[Finding]:
    """Warn of jobs that ended long after the last test, since a release waits for them."""
    ties = sample.roster.ties
    ends = {history: end for history in sample.roster.jobs if (end := history.job.completed_at)}
    tests = [job for job in ends if any(place.leg is not None for place in ties.get(job, ()))]
    if not (tests and sample.terms.channel.release):
        return
    last = max(ends[test] for test in tests)
    delays = [(history.job.name, end - last) for history, end in ends.items()]
    if late := {name: delay for name, delay in delays if delay > LONG_AFTER}:
        message = (
            f"A release waits for {_quoted(list(late))}, which in run {sample.facts.run_id} ended "
            f"{duration(max(late.values()).total_seconds())} after the last test."
        )
        yield Finding("warning", "job_after_tests", subject, message, MOVE_LATE_JOBS)


def nearest_names(pattern: str, names: Sequence[str]) -> str:
    return _quoted(get_close_matches(pattern, set(names), n=3, cutoff=0)) or "none"


def _quoted(names: Sequence[str]) -> str:
    return some(f"'{name}'" for name in names)
