"""Formats a replay's result as text and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import date
from itertools import groupby
from typing import Any

from bot.history.replay import OfferedCell, PassedCell, Replay
from bot.words import columns, count, some

MAX_PASSED_LINES = 20


def as_json(result: Replay) -> dict[str, Any]:
    return {
        "jobs_alone": True,
        "runs": result.runs,
        "cells": result.cells,
        "passed": [cell.model_dump(mode="json") for cell in result.passed],
        "known_good": [cell.model_dump(mode="json") for cell in result.known_good],
        "families": [{"family": name, **asdict(record)} for name, record in result.ranking],
        "other_blockers": dict(sorted(result.other_blockers.items())),
        "target_sets": [
            {"targets": targets, "passed": cells}
            for targets, cells in result.search.best_sets(result.families)
        ],
    }


def as_lines(result: Replay) -> Iterator[str]:
    cells, runs = count(result.cells, "cell"), count(result.runs, "run")
    yield f"{len(result.passed):,} of {cells} would ship, from {runs}."
    lines = list(passed_lines(result.passed))
    if hidden := lines[:-MAX_PASSED_LINES]:
        yield f"  … {count(len(hidden), 'earlier line')}; --json has all"
    yield from lines[-MAX_PASSED_LINES:]
    yield from known_good_lines(result.known_good)
    if result.families:
        yield ""
        rows = [
            (name, f"{f.blocks:,}", f"{f.blocks_alone:,}", f"{f.passed:,} of {f.targets:,}")
            for name, f in result.ranking
        ]
        yield from columns([("Family", "Cells blocked", "By it alone", "Passed"), *rows], "<>>>")
    for code, number in result.other_blockers.most_common():
        yield f"Also in the way: {code.replace('_', ' ')}, in {count(number, 'cell')}."
    if sets := list(result.search.best_sets(result.families)):
        yield ""
        steps = [(str(len(t)), f"{n:,}", _named(t, list(result.families))) for t, n in sets]
        yield from columns([("Targets", "Would ship", "Best set of that size"), *steps], ">><")
    yield ""
    yield "This is about the jobs alone. A release also needs the jobs' records."


def passed_lines(cells: Sequence[PassedCell]) -> Iterator[str]:
    """Format the cells that would ship, merging those that differ only in Python."""
    for name, group in groupby(cells, lambda c: f"{c.night} {c.platform} {c.ref}"):
        pythons: dict[str, list[str]] = defaultdict(list)
        for cell in group:
            pythons[" ".join([name, *map("=".join, cell.cell.axes)])].append(cell.python)
        yield from (f"  {label}: Python {', '.join(found)}" for label, found in pythons.items())


def known_good_lines(cells: Sequence[OfferedCell]) -> Iterator[str]:
    nights: dict[str, list[date]] = defaultdict(list)
    for cell in cells:
        for family in cell.families:
            nights[family].append(cell.night)
    if nights:
        targets = count(sum(map(len, nights.values())), "target")
        yield ""
        yield f"Known-good indexes would have offered {targets} in {count(len(cells), 'cell')}."
        rows = [(f, f"{len(n):,}", f"{len(set(n)):,}", str(max(n))) for f, n in nights.items()]
        yield from columns([("Index", "Builds", "Nights", "Newest"), *sorted(rows)], "<>><")


def _named(targets: Sequence[str], families: Sequence[str]) -> str:
    left_out = sorted(set(families) - set(targets))
    return f"all but {some(left_out, 12)}" if len(left_out) < len(targets) else ";".join(targets)
