"""Warnings about a passing run, such as flaky tests or untested packages. They never block."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from bot import words
from bot.gate.verdict import CellVerdict, Target, Verdict
from bot.policy.cell import short_labels
from bot.policy.model import Workflow
from bot.wheels.metadata import project_of

MAX_LINES = 20


def caveats(verdict: Verdict, cells: Sequence[CellVerdict], workflow: Workflow) -> list[str]:
    """List the warnings about the tests of `cells`, each once, naming the cells it applies to."""
    found: dict[str, list[str]] = {}
    labels = short_labels(cell.cell for cell in (*verdict.cells, *cells))
    for cell in cells:
        passed = [target for target in cell.targets if target.outcome in ("passed", "bypassed")]
        about = (s for t in passed for s in _of_target(t))
        for sentence in (*about, *_uninstalled(cell, workflow)):
            found.setdefault(sentence, []).append(labels[cell.cell])
    several = len(verdict.cells) > 1
    lines = [
        f"{text} In {words.some(where)}." if several else text for text, where in found.items()
    ]
    return [*other_failures(verdict), *shortened(lines, "warning", " about the tests")]


def shortened(lines: list[str], noun: str, about: str = "") -> list[str]:
    """Keep the first `MAX_LINES` lines, and add one that counts the rest."""
    if more := len(lines[MAX_LINES:]):
        return [*lines[:MAX_LINES], f"And {words.count(more, f'more {noun}')}{about}."]
    return lines


def other_failures(verdict: Verdict) -> Iterator[str]:
    if names := words.some((f"'{name}'" for name in verdict.other_failed), 10):
        yield f"These jobs failed, and the policy ignores or excludes them: {names}."


def _of_target(target: Target) -> Iterator[str]:
    family = target.family
    if flaky := sum(leg.flaky_tests for leg in target.legs):
        names = words.some(test.name for leg in target.legs for test in leg.flaky)
        number = words.count(flaky, "flaky test")
        yield f"{family} has {number} that failed, then passed within the job: {names}."


def _uninstalled(cell: CellVerdict, workflow: Workflow) -> Iterator[str]:
    """Yield a warning if a passed cell ran no tests, or its tests left a package uninstalled.

    Packages are reported only if every test left evidence of what it installed.
    """
    tested = [target.installed for target in cell.targets if target.outcome != "bypassed"]
    if cell.state == "passed" and not tested:
        yield "Nothing was tested: every target is bypassed."
    elif cell.state == "passed" and None not in tested:
        installed = {project_of(name) for names in tested for name in names or ()}
        if names := [p for p in workflow.packages if canonicalize_name(p) not in installed]:
            yield f"No test installed {', '.join(names)}. must_install makes this block."
