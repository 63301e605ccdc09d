"""What a run's cells show a contributor: times, counts and failing tests."""

from collections.abc import Iterator

from bot import markdown as md
from bot import words
from bot.builds import verdicts
from bot.builds.model import Build, RunRecord, verdict_of
from bot.gate.verdict import BuildResult, CellVerdict, Target
from bot.retries.model import Diagnosis, Label
from bot.wheels.upload import ONLY_FAMILY

FIRST_FAILURES = 5


def mark(result: Target | BuildResult) -> str:
    """An outcome, with how long its job took and how many tests it ran."""
    job, facts = result.job, [verdicts.mark(result)]
    if job and job.done and job.started_at and job.completed_at and job.conclusion != "skipped":
        facts.append(words.duration((job.completed_at - job.started_at).total_seconds()))
    if isinstance(result, Target) and result.tests is not None:
        failed = f"{result.failed_tests:,} of " if result.failed_tests else ""
        facts.append(f"{failed}{words.count(result.tests, 'test')}{' failed' if failed else ''}")
    return ", ".join(facts)


def title(family: str) -> str:
    """A family's name. The one target of a policy without families is just its tests."""
    return "Tests" if family == ONLY_FAMILY else md.text(family)


def run_link(build: RunRecord) -> str:
    if build.run:
        return md.link(f"run {build.run.id}", build.run.url)
    return f"run {build.run_id}" if build.run_id else "no run"


def name(build: RunRecord) -> str:
    return f"{md.code(build.subject)} ({run_link(build)})"


def status_line(build: RunRecord) -> str:
    """One line on a build, whatever became of it."""
    if verdict := verdict_of(build):
        state = md.text(verdicts.headline(verdict))
    else:
        carried = isinstance(build, Build) and build.is_carrier
        state = md.text(build.error or ("Built in another channel" if carried else "Yet to start"))
    return f"{name(build)}: {state}"


def failures(build: Build, cell: CellVerdict, family: str | None) -> Iterator[str]:
    """List items on what failed in a cell: in its builds, and in one family or all."""
    results: list[Target | BuildResult] = [*cell.builds, *cell.targets]
    for result in results:
        if result.outcome != "failed" or (family and result.family not in (None, family)):
            continue
        place = cell.cell, result.family
        diagnosis = next((d for d in build.diagnoses if (d.cell, d.family) == place), None)
        tests = list(_tests(result, diagnosis)) if isinstance(result, Target) else []
        if tests or diagnosis:
            what = title(result.family) if isinstance(result, Target) else "The build"
            why = f"{_label(diagnosis.label)}: {md.text(diagnosis.evidence)}" if diagnosis else ""
            yield "\n  - ".join([f"{what} in {md.code(cell.label)}{why}", *tests])


def other_failures(build: Build, family: str | None) -> Iterator[str]:
    """List items on the red jobs that are no known build or test."""
    for each in build.verdict.failed_jobs if build.verdict else ():
        if each.job and (family is None or each.family in (None, family)):
            yield md.link(md.text(each.job.name, 300), each.job.html_url)


def _label(label: Label) -> str:
    """A diagnosis's label as a suffix. `unknown` is left out, since it tells nothing."""
    return "" if label == "unknown" else f" (**{label}**)"


def _tests(target: Target, diagnosis: Diagnosis | None) -> Iterator[str]:
    labels = {each.name: _label(each.label) for each in diagnosis.tests} if diagnosis else {}
    shown = target.failures[:FIRST_FAILURES]
    for test in shown:
        yield f"{md.code(test.name, 200)}{labels.get(test.name, '')}: {md.text(test.message, 300)}"
    if shown and target.failed_tests > len(shown):
        yield f"and {target.failed_tests - len(shown):,} more"
