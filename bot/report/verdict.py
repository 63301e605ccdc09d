"""A verdict as Markdown and as JSON."""

from collections.abc import Sequence
from typing import Any

from bot.gate.verdict import BuildResult, CellVerdict, Target, Verdict
from bot.report import markdown as md
from bot.report import words


def mark(result: Target | BuildResult) -> str:
    """An outcome with its symbol, linked to its job."""
    label = md.link(words.status(result), result.job.html_url if result.job else None)
    return f"{words.SYMBOLS[result.outcome]} {label}"


def matrix(cells: Sequence[CellVerdict]) -> str:
    """Cells by families. Families that are only ever bypassed are listed below it."""
    targets = [target for cell in cells for target in cell.targets]
    shown = list(dict.fromkeys(t.family for t in targets if t.outcome != "bypassed"))
    bypassed = list(dict.fromkeys(t.family for t in targets if t.family not in shown))

    def row(cell: CellVerdict) -> list[str]:
        marks = {target.family: mark(target) for target in cell.targets}
        builds = "<br>".join(f"{mark(b)} {md.text(b.family or '')}".strip() for b in cell.builds)
        return [md.code(cell.label), builds, *(marks.get(family, "") for family in shown)]

    return md.paragraphs(
        md.table(["Cell", "Build", *map(md.text, shown)], map(row, cells)) if cells else None,
        f"Bypassed, so built but not tested: {md.text(', '.join(bypassed))}." if bypassed else None,
    )


def reasons(verdict: Verdict, *, blocks: bool) -> str:
    def line(message: str, cells: list[CellVerdict]) -> str:
        where = words.some(md.code(cell.label) for cell in cells)
        return md.text(message) + (f" In {where}." if cells and len(verdict.cells) > 1 else "")

    groups = words.grouped_reasons(verdict, blocks=blocks)
    heading = "### What stands in the way" if blocks else "### Waiting for"
    return md.paragraphs(heading, md.bullets(line(*g) for g in groups.items())) if groups else ""


def job_names(verdict: Verdict) -> str:
    if not words.needs_job_names(verdict):
        return ""
    names = md.bullets(md.text(name, 300) for name in verdict.other_jobs)
    return md.paragraphs("### Jobs that match no pattern", names)


def as_json(verdict: Verdict) -> dict[str, Any]:
    """The public form, as `wheelgate verdict --json` prints it."""
    shipping = {cell.label for cells in verdict.shipments for cell in cells}
    return {
        "state": verdict.state,
        "scope": verdict.scope,
        "reasons": [reason.model_dump() for reason in verdict.reasons],
        "cells": [
            {
                "platform": cell.platform,
                "python": cell.python,
                "ref": cell.ref,
                "state": cell.state,
                "may_ship": cell.label in shipping,
                "targets": {target.family: target.outcome for target in cell.targets},
                "retries": {
                    t.family: len(t.executions) - 1 for t in cell.targets if t.executions[1:]
                },
                "reasons": [reason.model_dump() for reason in cell.reasons],
            }
            for cell in verdict.cells
        ],
    }
