"""A policy's job and step patterns against runs that really happened."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from bot.doctor.finding import Finding
from bot.doctor.mending import mended_patterns, policy_line
from bot.gate.facts import Job, RunFacts
from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.legs import Leg, leg_label
from bot.policy.patterns import matches
from bot.wheels import evidence, manifest
from bot.words import some


@dataclass(frozen=True)
class Sample:
    """A finished run."""

    id: int
    jobs: tuple[Job, ...]
    artifacts: tuple[str, ...]
    """Their names."""

    def builds(self, terms: Terms) -> list[Job]:
        return [job for job in self.jobs if terms.read_build_job(job.name)]

    def tests(self, terms: Terms) -> list[Job]:
        return [job for job in self.jobs if terms.read_test_job(job.name)]

    def got_to_tests(self, terms: Terms) -> bool:
        return any(job.succeeded for job in self.builds(terms))


def run_findings(subject: str, terms: Terms, samples: Sequence[Sample]) -> Iterator[Finding]:
    """Check the job and step patterns against runs of the workflow, given newest first."""
    workflow = terms.workflow
    if sample := next((each for each in samples if each.got_to_tests(terms)), None):
        yield from _of_run(subject, terms, sample)
        return
    # One file may serve several platforms, and a run may fail before it has any job.
    siblings = [
        replace(terms, workflow=w)
        for w in terms.policy.workflows.values()
        if w.file == workflow.file
    ]
    unmatched = [s for s in samples if s.jobs and not any(s.builds(each) for each in siblings)]
    if unmatched and not any(each.builds(terms) for each in samples):
        yield _unmatched(subject, "build_job", terms, unmatched[0])
    else:
        message = "No recent run has a build that succeeded, so the job patterns are unchecked."
        yield Finding("skipped", "no_recent_run", subject, message, "Look again after one.")


def _of_run(subject: str, terms: Terms, sample: Sample) -> Iterator[Finding]:
    workflow = terms.workflow
    tests = sample.tests(terms)
    if not tests:
        yield _unmatched(subject, "test_job", terms, sample)
    if names := _ambiguous(terms, sample):
        message = f"In run {sample.id}, no one cell and family fits {_quoted(names)}."
        remedy = "Make the names tell the jobs apart within their first 97 characters."
        yield Finding("error", "job_ambiguous", subject, message, remedy)
    if tests and (absent := _absent_families(terms, tests)):
        message = f"Run {sample.id} has no test job for {some(absent, 8)}. Such a run is blocked."
        remedy = "Test them, or correct their names and `runners` in the policy."
        yield Finding("warning", "family_untested", subject, message, remedy)
    yield from _legs(subject, terms, sample)
    passed = [job for job in tests if job.succeeded]
    steps = [step for job in passed for step in job.steps or () if step.conclusion == "success"]
    for pattern in workflow.test_steps if passed else ():
        if not any(matches(pattern, step.name) for step in steps):
            message = f"No step like '{pattern}' succeeded in the green tests of run {sample.id}."
            nearest = nearest_names(pattern, [step.name for step in steps])
            remedy = f"Make the step run, or correct test_steps. The nearest names: {nearest}."
            yield Finding("error", "step_unmatched", subject, message, remedy)
    for command, prefix, wanted in (
        ("stage", manifest.ARTIFACT_PREFIX, terms.channel.release),
        ("evidence", evidence.ARTIFACT_PREFIX, workflow.needs_evidence and passed),
    ):
        if wanted and not any(name.startswith(prefix) for name in sample.artifacts):
            message = f"Run {sample.id} has no artifact {prefix}-*. Such a run cannot be released."
            remedy = f"Run `wheelgate {command}` in the job, and upload its file."
            yield Finding("warning", "artifact_missing", subject, message, remedy)


def _legs(subject: str, terms: Terms, sample: Sample) -> Iterator[Finding]:
    """The legs that the policy names and the run lacks, and the other way round."""
    lacking: list[tuple[str, Leg]] = []
    unnamed: list[tuple[str, Leg]] = []
    roster = Roster(_of_one_cell(terms), RunFacts(sample.jobs, finished=True))
    tests: dict[tuple[Cell, str | None], list[Leg]] = {}
    for cell, family, leg in roster.named:
        if leg is not None:
            tests.setdefault((cell, family), []).append(leg)
    for (cell, family), legs in tests.items():
        if family is None or not terms.is_tested(cell, family):
            continue
        named = terms.legs(family, cell)
        unnamed += [(family, leg) for leg in legs if leg not in named]
        if not terms.bypass(cell, family):  # The gate lets such a family's legs be absent.
            lacking += [(family, leg) for leg in named if leg not in legs]
    remedy = "Make test_matrix list the workflow's own matrix, with its keys in test_job."
    if lacking:
        message = f"Run {sample.id} has no job for {_labels(lacking)}, so it is blocked."
        yield Finding("error", "leg_missing", subject, message, remedy)
    if unnamed:
        message = (
            f"Run {sample.id} has test jobs that the policy does not name: {_labels(unnamed)}. "
            "Nothing would notice if they stopped running."
        )
        yield Finding("warning", "leg_unnamed", subject, message, remedy)


def _of_one_cell(terms: Terms) -> Terms:
    """Any cell stands in where the job names leave it to the dispatch or the manifest."""
    channel = terms.channel.replace(python=terms.channel.python[:1], refs=("any",), sources=())
    return replace(terms, channel=channel)


def _labels(legs: Sequence[tuple[str, Leg]]) -> str:
    unkeyed = "the one that test_job names"
    return some((f"{family} ({leg_label(leg) or unkeyed})" for family, leg in sorted(legs)), 6)


def _ambiguous(terms: Terms, sample: Sample) -> list[str]:
    builds, tests = sample.builds(terms), sample.tests(terms)
    claims = Counter((job.name, job.run_attempt) for job in builds + tests)
    names = [name for (name, _), times in claims.items() if times > 1]
    if terms.workflow.fan_out:  # Elsewhere the dispatch or the manifest names the cell.
        names += Roster(terms, RunFacts(sample.jobs, finished=True)).ambiguous
    return list(dict.fromkeys(names))


def _absent_families(terms: Terms, tests: Sequence[Job]) -> list[str]:
    readings = [r for job in tests if (r := terms.read_test_job(job.name))]
    named = {reading.whole.get("family") for reading in readings}
    cut = tuple(reading.starts["family"] for reading in readings if "family" in reading.starts)
    families = terms.channel.families or terms.policy.families
    cells = [terms.cell("", "", {"platform": each}) for each in terms.workflow.all_platforms]
    tested = (family for family in families if any(terms.is_tested(c, family) for c in cells))
    return [family for family in tested if family not in named and not family.startswith(cut)]


def _unmatched(subject: str, key: str, terms: Terms, sample: Sample) -> Finding:
    pattern = getattr(terms.workflow, key)
    message = f"No job of run {sample.id} matches {key} = '{pattern}'."
    nearest = nearest_names(pattern, [job.name for job in sample.jobs])
    remedy = f"Correct {key}, or rename the job. The nearest names: {nearest}."
    roster = Roster(_of_one_cell(terms), RunFacts(sample.jobs, finished=True))
    if mended := mended_patterns(terms, roster).get(key):
        remedy += f" This would fit: {policy_line(key, mended)}"
    return Finding("error", "job_unmatched", subject, message, remedy)


def nearest_names(pattern: str, names: Sequence[str]) -> str:
    return _quoted(get_close_matches(pattern, set(names), n=3, cutoff=0)) or "none"


def _quoted(names: Sequence[str]) -> str:
    return some(f"'{name}'" for name in names)
