"""Markdown for a pull request's checks: durations, test counts and failing tests."""

from collections.abc import Iterator

from bot import markdown as md
from bot import words
from bot.builds import verdicts
from bot.builds.model import Build, Carrier, RunRecord, verdict_of
from bot.gate.verdict import BuildResult, CellVerdict, Target, Verdict
from bot.retries.model import Diagnosis, Label
from bot.wheels.upload import ONLY_FAMILY

FIRST_FAILURES = 5


def mark(result: Target | BuildResult) -> str:
    """Format a result for a table: its outcome, its job's duration and its test counts."""
    job, facts = result.job, [verdicts.mark(result)]
    if job and job.done and job.started_at and job.completed_at and job.conclusion != "skipped":
        facts.append(words.duration((job.completed_at - job.started_at).total_seconds()))
    if isinstance(result, Target) and result.tests is not None:
        failed = f"{result.failed_tests:,} of " if result.failed_tests else ""
        facts.append(f"{failed}{words.count(result.tests, 'test')}{' failed' if failed else ''}")
    return ", ".join(facts)


def title(family: str) -> str:
    """Format a family's name, or "Tests" if the policy has no families."""
    return "Tests" if family == ONLY_FAMILY else md.text(family)


def run_link(build: RunRecord) -> str:
    if build.run:
        return md.link(f"run {build.run.id}", build.run.url)
    return f"run {build.run_id}" if build.run_id else "no run"


def name(build: RunRecord) -> str:
    return f"{md.code(build.subject)} ({run_link(build)})"


def status_line(build: RunRecord) -> str:
    """Format one line with a build's name and its verdict, error or state."""
    if verdict := verdict_of(build):
        state = md.text(verdicts.headline(verdict))
    else:
        no_run = "Built in another channel" if isinstance(build, Carrier) else "Yet to start"
        state = md.text(build.error or no_run)
    return f"{name(build)}: {state}"


def failures(build: Build, cell: CellVerdict, family: str | None) -> Iterator[str]:
    """Yield a Markdown list item for each failure in a cell: of `family` only, if one is given."""
    results: list[Target | BuildResult] = [*cell.builds, *cell.targets]
    for result in results:
        if result.outcome != "failed" or (family and result.family not in (None, family)):
            continue
        place = cell.cell, result.family
        diagnosis = next((job for job in build.diagnoses if (job.cell, job.family) == place), None)
        tests = list(_tests(result, diagnosis)) if isinstance(result, Target) else []
        if tests or diagnosis:
            what = title(result.family) if isinstance(result, Target) else "The build"
            why = f"{_label(diagnosis.label)}: {md.text(diagnosis.evidence)}" if diagnosis else ""
            yield "\n  - ".join([f"{what} in {md.code(cell.label)}{why}", *tests])


def other_failures(verdict: Verdict, family: str | None) -> Iterator[str]:
    """Yield a Markdown link to each failed job that is not known to be a build or a test."""
    for other in verdict.failed_jobs:
        if other.job and (family is None or other.family in (None, family)):
            yield md.link(md.text(other.job.name, 300), other.job.html_url)


def _label(label: Label) -> str:
    """Format a triage label, such as "flaky", to follow a name. Empty for "unknown"."""
    return "" if label == "unknown" else f" (**{label}**)"


def _tests(target: Target, diagnosis: Diagnosis | None) -> Iterator[str]:
    labels = {test.name: _label(test.label) for test in diagnosis.tests} if diagnosis else {}
    shown = target.failures[:FIRST_FAILURES]
    for test in shown:
        yield f"{md.code(test.name, 200)}{labels.get(test.name, '')}: {md.text(test.message, 300)}"
    if shown and target.failed_tests > len(shown):
        yield f"and {target.failed_tests - len(shown):,} more"
