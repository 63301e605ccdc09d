"""Advice on `[[known_failure]]` as Markdown: lines to add, and entries to remove or renew."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta

from bot import markdown as md
from bot import words
from bot.policy.cell import Cell, short_labels
from bot.policy.model import KnownFailure, Policy
from bot.retries.model import PASSES_IN_A_ROW, CellAdvice
from bot.toml_text import toml_line, toml_value
from bot.wheels.known_failures import entry_for, in_force

NOTICE = timedelta(days=7)
"""An entry's last day is pointed out from this long before it, and after it has passed."""
SUGGESTED_TERM = timedelta(days=30)
MAX_BYTES = 10_000
"""The size limit of the suggested TOML, and also of the notes, so that both fit in a check."""
ISSUE_PLACEHOLDER = "LINK TO THE ISSUE"
"""The `issue` of a suggested entry. It is invalid, so the entry cannot be merged unedited."""


def advice_section(
    advice: Sequence[CellAdvice], cells: Sequence[Cell], policy: Policy, day: date | None
) -> str:
    """Render the "Known failures to review" section of a check or of the tracking issue.

    `cells` are all the cells that the check or issue reports on.
    """
    if day is None:
        return ""
    notes = [*_expiring(cells, policy, day), *_passing(advice, cells, policy, day)]
    body = md.paragraphs(_suggestion(advice, policy, day), md.fit(md.bullets(notes), MAX_BYTES))
    return md.section("Known failures to review", body)


def _suggestion(advice: Sequence[CellAdvice], policy: Policy, day: date) -> str:
    targets = ((tip.cell, *pair) for tip in advice for pair in tip.chronic.items())
    chronic = [(cell, family, test) for cell, family, tests in targets for test in tests]
    unlisted = [
        (cell, family, test)
        for cell, family, test in chronic
        if not entry_for(in_force(policy.known_failures_of(cell, family), day), test)
    ]
    if not (shown := unlisted):
        return ""
    while len((lines := "\n\n".join(_entries(shown, policy, day))).encode()) > MAX_BYTES:
        shown = shown[: len(shown) // 2]
    effect = "The records show no cell that these lines alone would have released."
    if left := len(unlisted) - len(shown):
        effect = f"There is no room here for {words.count(left, 'more failure')}."
    elif len(unlisted) < len(chronic):
        effect = "The policy has listed others since they ran."
    elif released := sum(tip.would_ship for tip in advice):
        cells = words.count(released, "cell")
        effect = f"Going by the tests that ran, they would have released {cells}."
    if any("*" in test for *_, test in unlisted):
        effect += " A `*` in a name stands for any text, so check that no other test fits."
    return md.paragraphs(
        "These tests fail run after run. Fix them or, to ship meanwhile, open an issue and add "
        f"these lines to the end of the policy. {effect}",
        f"```toml\n{lines}\n```",
    )


def _entries(failures: Iterable[tuple[Cell, str, str]], policy: Policy, day: date) -> Iterator[str]:
    """Yield `[[known_failure]]` entries that cover each test on just the targets where it fails."""
    by_axes: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for cell, family, test in failures:
        axes = dict(cell.axes)
        target = cell.python, cell.ref, family, cell.platform, *axes.values()
        by_axes[tuple(axes)].append((test, *target))
    for names, rows in by_axes.items():
        for row in words.fold(sorted(rows), range(5 + len(names))):
            tests, python, refs, families, platforms, *values = row
            lines = [
                "[[known_failure]]",
                "tests = [",
                *(f"  {toml_value(test)}," for test in tests),
                "]",
                toml_line("families", families) if policy.has_families else "",
                toml_line("platforms", platforms),
                toml_line("python", python),
                toml_line("refs", refs),
                toml_line("matrix", dict(zip(names, values, strict=True))) if names else "",
                toml_line("issue", ISSUE_PLACEHOLDER),
                toml_line("until", day + SUGGESTED_TERM),
            ]
            yield "\n".join(filter(None, lines))


def _expiring(cells: Sequence[Cell], policy: Policy, day: date) -> Iterator[str]:
    for entry in sorted(policy.known_failure, key=lambda entry: entry.until):
        if entry.until - day <= NOTICE and any(map(entry.fits, cells)):
            ends = "ends" if day <= entry.until else "ended"
            yield (
                f"The entry for {_named(entry.tests, entry)} **{ends} on {entry.until}**. "
                "Remove it, or give it a later `until`."
            )


def _passing(
    advice: Sequence[CellAdvice], cells: Sequence[Cell], policy: Policy, day: date
) -> Iterator[str]:
    labels = short_labels([*cells, *(tip.cell for tip in advice)])
    found: dict[tuple[int, tuple[str, ...]], list[str]] = defaultdict(list)
    for tip in advice:
        for family, passing in tip.passing.items():
            for entry in in_force(policy.known_failures_of(tip.cell, family), day):
                if tests := tuple(test for test in entry.tests if test in passing):
                    target = f"{md.text(family)} in {md.code(labels[tip.cell])}"
                    found[policy.known_failure.index(entry), tests].append(target)
    for (index, tests), targets in found.items():
        yield (
            f"{_named(tests, policy.known_failure[index])} **passed {PASSES_IN_A_ROW} times in a "
            f"row** on {words.some(targets, 6)}. Narrow the entry, or remove it."
        )


def _named(tests: Iterable[str], entry: KnownFailure) -> str:
    names = words.some((md.code(test, 200) for test in tests), 6)
    return f"{names} ({md.link('issue', entry.issue)})"
