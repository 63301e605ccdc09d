"""Finds the bypasses and known failures that a policy change adds, widens or extends."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from bot.policy.model import Bypass, KnownFailure, Policy, Selector
from bot.policy.plan import PlannedCell
from bot.pulls.known_failures import LegRecord, in_last_run
from bot.stars import matches_any

CellsByChannel = Mapping[str, list[PlannedCell]]
_MORE_TESTS = ("more tests",)


class NewBypass(NamedTuple):
    """A `[[bypass]]` entry that is new, wider or longer, with what it covers in all channels."""

    entry: Bypass
    platforms: tuple[str, ...]
    targets: int
    whole_cells: tuple[str, ...]


class NewKnownFailure(NamedTuple):
    """A `[[known_failure]]` entry that excuses a failure which the old policy did not."""

    entry: KnownFailure
    changes: tuple[str, ...]
    """How the entry widens older ones for the same tests, such as "a later day". Empty if new."""
    tests: tuple[str, ...]
    """The entry's test patterns that excuse more failures than the old policy did."""
    targets: int
    matches: str
    """Sentences that say which tests the entry matches in the last run with evidence."""


def new_bypasses(before: Policy, after: Policy, cells: CellsByChannel) -> Iterator[NewBypass]:
    """Yield the `[[bypass]]` entries that cover more, or last longer, than the old policy's."""
    for bypass in after.bypass:
        old = (
            was
            for was in before.bypass
            if (bypass.until or date.max) <= (was.until or date.max)
            and (was.covers_cells or not bypass.covers_cells)
        )
        if _is_wider(after, bypass, before, old):
            yield _coverage(after, bypass, cells)


def new_known_failures(
    before: Policy, after: Policy, cells: CellsByChannel, records: Sequence[LegRecord]
) -> Iterator[NewKnownFailure]:
    """Yield the `[[known_failure]]` entries that excuse more than the old policy's."""
    for entry in after.known_failure:
        grown = {pattern: _growth(after, entry, pattern, before) for pattern in entry.tests}
        if tests := tuple(pattern for pattern, change in grown.items() if change):
            is_new = set(grown.values()) == {_MORE_TESTS}
            changes = () if is_new else sorted(set().union(*grown.values()))
            targets = sum(len(families) for *_, families in _selected(entry, cells))
            matches = " ".join(in_last_run(entry, records))
            yield NewKnownFailure(entry, tuple(changes), tests, targets, matches)


def _growth(after: Policy, entry: KnownFailure, pattern: str, before: Policy) -> tuple[str, ...]:
    """List how one test pattern excuses more than the old policy did, such as "a later day"."""
    # A pattern that matches another's text also matches every test of that other pattern.
    if not (listed := [was for was in before.known_failure if matches_any(was.tests, pattern)]):
        return _MORE_TESTS
    if not _is_wider(after, entry, before, (was for was in listed if entry.until <= was.until)):
        return ()
    if not _is_wider(after, entry, before, listed):
        return ("a later day",)
    is_later = all(was.until < entry.until for was in listed)
    return ("a later day", "more targets") if is_later else ("more targets",)


def _is_wider(after: Policy, new: Selector, before: Policy, old: Iterable[Selector]) -> bool:
    """Whether the policy entry `new` covers a target that none of the `old` entries covers."""
    covered = (_family_platforms(before, was) for was in old if _includes(was, new))
    return bool(_family_platforms(after, new).difference(*covered))


def _family_platforms(policy: Policy, entry: Selector) -> set[tuple[str, str]]:
    """Return the (family, platform) pairs that a bypass or known-failure entry covers."""
    return {
        (family, platform)
        for family in entry.families or policy.families
        for platform in entry.platforms or policy.families[family].runners
    }


def _includes(old: Selector, new: Selector) -> bool:
    """Whether the entry `old` covers every ref, Python and matrix value that `new` covers."""
    lists = [(old.refs, new.refs), (old.python, new.python)]
    lists += [(values, new.matrix.get(axis, ())) for axis, values in old.matrix.items()]
    return all(not was or (now and set(now) <= set(was)) for was, now in lists)


def _selected(
    entry: Selector, cells: CellsByChannel
) -> Iterator[tuple[str, PlannedCell, set[str]]]:
    """Yield (channel name, cell, covered families) for each cell that a policy entry matches."""
    for name, planned in cells.items():
        for cell in (cell for cell in planned if entry.fits(cell.cell)):
            yield name, cell, set(cell.families).intersection(entry.families or cell.families)


def _coverage(policy: Policy, bypass: Bypass, cells: CellsByChannel) -> NewBypass:
    targets, whole = 0, []
    for name, planned, covered in _selected(bypass, cells):
        targets += len(covered)
        if bypass.covers_cells and covered == set(planned.families):
            whole.append(f"{name}: {planned.label}")
    platforms = sorted({platform for _, platform in _family_platforms(policy, bypass)})
    return NewBypass(bypass, tuple(platforms), targets, tuple(whole))
