"""Plain words for a verdict, shared by checks, the command line and the dashboard."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from bot.gate.runs import PromotionState
from bot.gate.verdict import BuildResult, CellVerdict, Outcome, Reason, Target, Verdict

SYMBOLS: dict[Outcome, str] = {
    "passed": "✅",
    "failed": "❌",
    "pending": "⏳",
    "missing": "❓",
    "untested": "🚫",
    "bypassed": "⏭️",
}

PROMOTION_STATES: dict[PromotionState, str] = {
    "queued": "being promoted",
    "held": "on hold",
    "waiting": "waiting for a dependency",
    "unapproved": "waiting for a maintainer",
    "withdrawn": "withdrawn",
    "refused": "refused",
    "conflict": "in conflict with the release",
    "expired": "expired",
    "shadow": "would be released",
    "released": "released",
}


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], limit: int = 3) -> str:
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds // 60:.0f} min"
    return f"{seconds // 3600:.0f} h" if seconds < 3 * 86400 else f"{seconds // 86400:.0f} days"


def moment(value: datetime) -> str:
    return f"{value.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def columns(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """Aligned text, with `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()


def status(result: Target | BuildResult) -> str:
    """An outcome in a word or two, with the retries that led to it."""
    job, word = result.job, str(result.outcome)
    if job and result.outcome == "pending" and not job.done:
        word = "running" if job.status == "in_progress" else "queued"
    elif job and result.outcome == "failed" and job.conclusion == "cancelled":
        word = "cancelled"
    tries = len(result.executions)
    return f"{word} on try {tries}" if tries > 1 else word


def headline(verdict: Verdict) -> str:
    cells = verdict.cells
    outcomes = Counter(target.outcome for cell in cells for target in cell.targets)
    if verdict.state == "passed":
        bypassed = f", {outcomes['bypassed']} bypassed" if outcomes["bypassed"] else ""
        return f"Passed: {count(outcomes['passed'], 'target')} passed{bypassed}"
    if verdict.state == "pending":
        tested = outcomes.total() - outcomes["bypassed"]
        return f"Pending: {outcomes['passed']} of {count(tested, 'target')} passed so far"
    causes = Counter(_cause(r) for cell in cells for r in cell.reasons if r.blocks)
    names = some(name for name, _ in causes.most_common()) or "the run's jobs"
    if len(cells) <= 1:
        return f"Blocked by {names}"
    blocked = sum(cell.state == "blocked" for cell in cells)
    return f"Blocked: {blocked} of {len(cells)} cells, by {names}"


def _cause(reason: Reason) -> str:
    if reason.family:
        return reason.family
    return "the build" if reason.code.startswith("build") else reason.code.replace("_", " ")


def grouped_reasons(verdict: Verdict, *, blocks: bool) -> dict[str, list[CellVerdict]]:
    """Each message once, with the cells that it is about. The run's own have none."""
    groups: dict[str, list[CellVerdict]] = {
        reason.message: [] for reason in verdict.reasons if reason.blocks == blocks
    }
    for cell in verdict.cells:
        for reason in cell.reasons:
            if reason.blocks == blocks and reason not in verdict.reasons:
                groups.setdefault(reason.message, []).append(cell)
    return groups


def needs_job_names(verdict: Verdict) -> bool:
    """Whether a pattern may be at fault, so that the unmatched names would help."""
    reasons = [*verdict.reasons, *(reason for cell in verdict.cells for reason in cell.reasons)]
    suspect = any(each.code in ("test_missing", "build_missing", "no_cells") for each in reasons)
    return suspect and bool(verdict.other_jobs)
