"""Searches past verdicts for the sets of required families that would have shipped most cells."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bot.gate.reasons import Code
from bot.gate.verdict import CellVerdict, Verdict

_EFFORT = 12_000
"""Sets the width of the beam search, which is this divided by the number of families squared.

With this value, the search is exhaustive for up to nine families.
"""
MAX_SEARCHED = 200
"""With more families than this, the search is skipped, since it takes cubic time."""


@dataclass(frozen=True)
class _GroupResult:
    """The test results of cells that ship together: which families blocked, and which passed."""

    obstacles: frozenset[str]
    """The families that block any of the cells. The cells ship only if none of them is required."""
    passes: frozenset[frozenset[str]]
    """For each cell, the families that passed. At least one of them must be a required family."""


class TargetSetSearch:
    """Tallies verdicts, to tell how many cells would ship if only some families had to pass."""

    def __init__(self) -> None:
        self._cells: Counter[_GroupResult] = Counter()

    def add(self, verdict: Verdict) -> None:
        waits = any(not reason.blocks for cell in verdict.cells for reason in cell.reasons)
        if verdict.scope == "run" and waits:
            return  # A run that has not ended ships under no set.
        groups = [(cell,) for cell in verdict.cells] if verdict.scope == "cell" else [verdict.cells]
        for cells in groups:
            if all(map(_blocked_only_by_tests, cells)):
                self._cells[_group_result(cells)] += len(cells)

    def shipping(self, targets: frozenset[str]) -> int:
        """Count the cells that would ship if only these families had to pass."""
        return sum(
            count
            for need, count in self._cells.items()
            if targets.isdisjoint(need.obstacles) and all(targets & some for some in need.passes)
        )

    def best_sets(self, families: Collection[str]) -> Iterator[tuple[list[str], int]]:
        """For each size, yield the subset of `families` that ships most cells, and the cell count.

        Sizes run from all families but one down to one. A beam search may miss the true best.
        """
        beam = [frozenset(families)]
        for _ in range(len(families) - 1 if len(families) <= MAX_SEARCHED else 0):
            smaller = {targets - {family} for targets in beam for family in targets}
            cells = {targets: self.shipping(targets) for targets in smaller}
            ranked = sorted(smaller, key=lambda s: (-cells[s], self._obstructed(s), sorted(s)))
            beam = ranked[: max(_EFFORT // len(families) ** 2, 1)]
            yield sorted(beam[0]), cells[beam[0]]

    def _obstructed(self, targets: frozenset[str]) -> int:
        return sum(count * len(targets & need.obstacles) for need, count in self._cells.items())


def _blocked_only_by_tests(cell: CellVerdict) -> bool:
    built = all(build.outcome == "passed" for build in cell.builds)
    return built and all(r.family and r.code != Code.FAMILY_NOT_BUILT for r in cell.reasons)


def _group_result(cells: Sequence[CellVerdict]) -> _GroupResult:
    return _GroupResult(
        frozenset(reason.family for cell in cells for reason in cell.reasons if reason.family),
        frozenset(frozenset(t.family for t in c.targets if t.outcome == "passed") for c in cells),
    )
