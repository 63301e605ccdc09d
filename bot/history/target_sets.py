"""How many cells would ship under smaller sets of targets, told from verdicts already given."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bot.gate.reasons import Code
from bot.gate.verdict import CellVerdict, Verdict

_EFFORT = 12_000
"""Bounds the search. It is exhaustive for up to nine families."""
MAX_SEARCHED = 200
"""The most families among which sets are searched for. The search grows with their cube."""


@dataclass(frozen=True)
class _Prospect:
    """What a set of targets must satisfy for a group of cells to ship."""

    obstacles: frozenset[str]
    """The families that block any of the cells. The set must hold none of them."""
    passes: frozenset[frozenset[str]]
    """For each cell, the families that passed. The set must hold at least one of each."""


class Prospects:
    def __init__(self) -> None:
        self._cells: Counter[_Prospect] = Counter()

    def add(self, verdict: Verdict) -> None:
        waits = any(not reason.blocks for cell in verdict.cells for reason in cell.reasons)
        if verdict.scope == "run" and waits:
            return  # A run that has not ended ships under no set.
        groups = [(cell,) for cell in verdict.cells] if verdict.scope == "cell" else [verdict.cells]
        for cells in groups:
            if all(map(_only_tests_stand_in_the_way, cells)):
                self._cells[_prospect(cells)] += len(cells)

    def shipping(self, targets: frozenset[str]) -> int:
        return sum(
            count
            for each, count in self._cells.items()
            if targets.isdisjoint(each.obstacles) and all(targets & some for some in each.passes)
        )

    def best_sets(self, families: Collection[str]) -> Iterator[tuple[list[str], int]]:
        """For each smaller size, largest first, the set found to ship most, and how many cells."""
        beam = [frozenset(families)]
        for _ in range(len(families) - 1 if len(families) <= MAX_SEARCHED else 0):
            smaller = {targets - {family} for targets in beam for family in targets}
            cells = {targets: self.shipping(targets) for targets in smaller}
            ranked = sorted(
                (-cells[each], self._obstructed(each), sorted(each)) for each in smaller
            )
            beam = [frozenset(each[2]) for each in ranked[: max(_EFFORT // len(families) ** 2, 1)]]
            yield sorted(beam[0]), cells[beam[0]]

    def _obstructed(self, targets: frozenset[str]) -> int:
        return sum(count * len(targets & each.obstacles) for each, count in self._cells.items())


def _only_tests_stand_in_the_way(cell: CellVerdict) -> bool:
    built = all(build.outcome == "passed" for build in cell.builds)
    return built and all(r.family and r.code != Code.FAMILY_NOT_BUILT for r in cell.reasons)


def _prospect(cells: Sequence[CellVerdict]) -> _Prospect:
    return _Prospect(
        frozenset(reason.family for cell in cells for reason in cell.reasons if reason.family),
        frozenset(frozenset(t.family for t in c.targets if t.outcome == "passed") for c in cells),
    )
