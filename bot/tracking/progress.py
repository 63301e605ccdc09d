"""What job events tell between two readings of a run. They are shown, and decide nothing."""

from collections.abc import Iterable

from bot.gate.facts import Job
from bot.gate.reasons import Code
from bot.gate.verdict import Verdict


def _rank(job: Job) -> int:
    return {"completed": 2, "in_progress": 1}.get(job.status, 0)


def news(known: Iterable[Job], told: Iterable[Job]) -> list[Job]:
    """The jobs that events show to be further on than known. Order and repeats do not matter."""
    ranks = {job.id: _rank(job) for job in known}
    latest = {job.id: job for job in sorted(told, key=_rank)}
    return [job for job in latest.values() if _rank(job) > ranks.get(job.id, -1)]


def outcome_of(verdict: Verdict) -> tuple[str, list[str]]:
    """A verdict's state and shipping cells: the part whose change is more than progress."""
    return verdict.state, [cell.label for cell in verdict.shipping]


def open_codes(verdict: Verdict) -> list[set[Code]]:
    """For each group of cells that ships as one, the codes of the reasons that hold it."""
    groups = [(cell,) for cell in verdict.cells] if verdict.scope == "cell" else [verdict.cells]
    return [{reason.code for cell in cells for reason in cell.reasons} for cells in groups]


def calls_for_reading(before: Verdict, expected: Verdict) -> bool:
    """Whether the events would change the verdict, or only a fresh reading can tell."""
    if outcome_of(before) != outcome_of(expected):
        return True
    for cell in expected.cells:
        if not cell.manifests and any(reason.code == Code.UNREAD for reason in cell.reasons):
            return True
    if any(codes and codes <= {Code.UNREAD, Code.UNSETTLED} for codes in open_codes(expected)):
        return True
    # An event may tell of a failure before its steps are written.
    lagging = (c for c in expected.cells if any(r.code == Code.UNSETTLED for r in c.reasons))
    return expected.state == "pending" and any(job.failed for c in lagging for job in c.jobs)
