"""Compares two policies for review: how the matrix changes, and which checks get looser."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import prod
from typing import Any, Literal, NamedTuple

from bot.errors import BadInput
from bot.gate.facts import RunFacts
from bot.gate.records import needs_records
from bot.gate.terms import Terms
from bot.policy.dead_ends import DeadEnd, dead_ends
from bot.policy.model import Policy, Selector, Workflow
from bot.policy.plan import PlannedCell, builds_per_family, plan_cells
from bot.policy.refs import sample_refs
from bot.pulls.exemptions import NewBypass, NewKnownFailure, new_bypasses, new_known_failures
from bot.pulls.known_failures import LegRecord

MAX_TARGETS = 100_000
"""The largest matrix that policy review will expand, since anyone may propose a policy."""
_ANY_RUN = RunFacts((), finished=True, artifacts=())


class PlannedTarget(NamedTuple):
    ref: str
    """The ref to build, or a source's ref pattern, which is counted as a single ref."""
    platform: str
    python: str
    family: str
    test: Literal["tested", "bypassed", "untested"]
    axes: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Matrix:
    """All that one channel plans under one policy: its targets, builds and runner minutes."""

    targets: tuple[PlannedTarget, ...] = ()
    builds: int = 0
    minutes: int = 0
    unpriced: frozenset[str] = frozenset()
    """The channel's workflows that have no `build_minutes`."""


@dataclass(frozen=True)
class ChannelChange:
    name: str
    before: Matrix
    after: Matrix

    @property
    def gained(self) -> list[PlannedTarget]:
        return _without(self.after, self.before)

    @property
    def lost(self) -> list[PlannedTarget]:
        return _without(self.before, self.after)

    @property
    def minutes(self) -> int:
        return self.after.minutes - self.before.minutes


@dataclass(frozen=True)
class Comparison:
    channels: list[ChannelChange]
    bypasses: list[NewBypass]
    known_failures: list[NewKnownFailure]
    ignored_jobs: list[tuple[str, str]]
    """A (workflow name, job pattern) pair for each new entry of `ignore_jobs`."""
    dead_ends: list[DeadEnd]
    """The cells that can never pass under the new policy, unless that was already so."""
    lacking_evidence: list[tuple[str, str]]
    """The (channel, workflow) pairs that now require evidence, but whose latest tests left none."""
    settings: dict[str, tuple[str | None, str | None]]
    """Maps each policy key that changed to its old and new values."""
    shortened: list[tuple[str, int | None, int]]
    """Each channel that now deletes releases sooner, with its old and new `release_days`."""
    narrowed_suites: list[tuple[str, str]]
    """A (channel, Python version) pair for each channel whose `suite_python` is new or changed."""
    dropped_rewrites: list[tuple[str, str]]
    """A (channel, old value) pair for each channel whose `rewrites` key was removed or changed."""


def compare(
    before: Policy | None,
    after: Policy,
    day: date = date.min,
    without_evidence: Collection[str] = (),
    records: Sequence[LegRecord] = (),
) -> Comparison:
    """Compare two policies as they apply on `day`.

    `without_evidence` names the workflows whose latest tests left no evidence.
    """
    # The refs of added or removed rules are planned too, since a ref pattern would hide them.
    was = {repr(rule): rule for rule in (*(before or after).exclude, *(before or after).bypass)}
    now = {repr(rule): rule for rule in (*after.exclude, *after.bypass)}
    rules: list[Selector] = [(was | now)[key] for key in was.keys() ^ now.keys()]
    rules += (
        entry for entry in after.known_failure if not before or entry not in before.known_failure
    )
    refs = sorted({ref for rule in rules for ref in rule.refs})
    _check_size(after, len(refs))
    try:
        _check_size(before or after, len(refs))
    except BadInput:
        # A change that shrinks such a policy must be able to pass.
        return compare(None, after, day, without_evidence, records)
    new = dict(_settings(_as_written(after)))
    old = dict(_settings(_as_written(before))) if before else new
    before = before or after.replace(channels={}, workflows={}, bypass=(), known_failure=())
    changes = (
        ChannelChange(name, _matrix(before, name, refs), _matrix(after, name, refs))
        for name in after.channels | before.channels
    )
    cells = {name: [cell for *_, cell in _cells(after, name, refs)] for name in after.channels}
    lacked, lacking = (_needing_evidence(policy, without_evidence) for policy in (before, after))
    return Comparison(
        channels=[change for change in changes if change.gained or change.lost or change.minutes],
        bypasses=list(new_bypasses(before, after, cells)),
        known_failures=list(new_known_failures(before, after, cells, records)),
        ignored_jobs=list(_new_ignores(before, after)),
        dead_ends=list(_new_dead_ends(before, after, day)),
        lacking_evidence=[pair for pair in lacking if pair not in lacked],
        settings={
            key: (old.get(key), new.get(key)) for key in new | old if old.get(key) != new.get(key)
        },
        shortened=list(_shortened(before, after)),
        narrowed_suites=list(_new_values(before, after, "suite_python")),
        dropped_rewrites=[
            (name, source)
            for name, source in _new_values(after, before, "rewrites")
            if name in after.channels
        ],
    )


def _new_values(old: Policy, new: Policy, key: str) -> Iterator[tuple[str, str]]:
    """Yield (channel name, new value) for each channel where `new` adds or changes `key`."""
    for name, channel in new.channels.items():
        was = getattr(old.channels.get(name), key, None)
        if (value := getattr(channel, key)) and value != was:
            yield name, value


def _shortened(before: Policy, after: Policy) -> Iterator[tuple[str, int | None, int]]:
    for name, channel in after.channels.items():
        old = before.channels.get(name)
        was = old.release_days if old and old.release == channel.release else None
        if (days := channel.release_days) and (was is None or days < was):
            yield name, was, days


def _check_size(policy: Policy, extra_refs: int) -> None:
    cells = 0
    for channel in policy.channels.values():
        patterns = sum(len(policy.sources[name].refs) for name in channel.sources)
        refs = len(channel.refs) + patterns * (1 + extra_refs) + extra_refs
        platforms = sum(len(policy.workflows[name].platforms) for name in channel.workflows)
        cells += refs * platforms * prod(map(len, [channel.python, *channel.matrix.values()]))
    written = [*policy.exclude, *(entry for entry in policy.bypass if entry.covers_cells)]
    rules = sum(1 + len(rule.refs) for rule in written)
    if cells * (len(policy.families) + rules) > MAX_TARGETS:
        raise BadInput(
            f"The matrix is too large to review: its cells, times its families and rules, "
            f"exceed {MAX_TARGETS:,}. List fewer refs or Pythons."
        )


def _without(matrix: Matrix, other: Matrix) -> list[PlannedTarget]:
    known = set(other.targets)
    return [target for target in dict.fromkeys(matrix.targets) if target not in known]


def _new_ignores(before: Policy, after: Policy) -> Iterator[tuple[str, str]]:
    for name, workflow in after.workflows.items():
        known = before.workflows[name].ignore_jobs if name in before.workflows else ()
        yield from ((name, job) for job in workflow.ignore_jobs if job not in known)


def _new_dead_ends(before: Policy, after: Policy, day: date) -> Iterator[DeadEnd]:
    for name in after.channels:
        old = dead_ends(before, name, day) if name in before.channels else []
        known = {(end.fault, label) for end in old for label in end.labels}
        for end in dead_ends(after, name, day):
            if labels := tuple(label for label in end.labels if (end.fault, label) not in known):
                yield end._replace(labels=labels)


def _needing_evidence(policy: Policy, workflows: Collection[str]) -> list[tuple[str, str]]:
    """List the (channel, workflow) pairs in which one of `workflows` must leave test evidence."""
    return [
        (key, name)
        for key, channel in policy.channels.items()
        for name in channel.workflows
        if name in workflows
        and needs_records(Terms(policy, channel, policy.workflows[name]), _ANY_RUN)
    ]


def _cells(
    policy: Policy, name: str, extra_refs: list[str]
) -> Iterator[tuple[str, Workflow, PlannedCell]]:
    """Yield (ref label, workflow, cell) for each cell that a channel plans."""
    channel = policy.channels[name]
    for label, ref in sample_refs(policy, channel, extra_refs).items():
        for workflow in (policy.workflows[key] for key in channel.workflows):
            for cell in plan_cells(policy, channel, workflow.platforms, [ref]):
                yield label, workflow, cell


def _matrix(policy: Policy, name: str, extra_refs: list[str]) -> Matrix:
    if name not in policy.channels:
        return Matrix()
    channel, targets, builds, minutes = policy.channels[name], [], 0, 0
    for label, workflow, cell in _cells(policy, name, extra_refs):
        count = len(cell.families) if builds_per_family(channel, workflow) else 1
        builds += count
        minutes += count * (workflow.build_minutes or 0)
        tested = set(cell.tested)
        for family in cell.families:
            target = PlannedTarget(
                label, cell.platform, cell.python, family, "tested", cell.cell.axes
            )
            if family not in tested:
                bypassed = next(policy.bypasses_of(cell.cell, family), None)
                target = target._replace(test="bypassed" if bypassed else "untested")
            targets.append(target)
    unpriced = (key for key in channel.workflows if policy.workflows[key].build_minutes is None)
    return Matrix(tuple(targets), builds, minutes, frozenset(unpriced))


def _as_written(policy: Policy) -> dict[str, Any]:
    """Convert a policy to a dict, without the default family and bypasses that loading adds."""
    written = policy.replace(
        families=policy.families if policy.has_families else {},
        bypass=tuple(entry for entry in policy.bypass if entry.covers_cells),
    )
    return written.model_dump(mode="json")


def _settings(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Flatten a policy into (dotted key, value) pairs, leaving out the keys that are unset."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            for entry in value:
                given = {name: given for name, given in entry.items() if given}
                yield f"{prefix}{key} {json.dumps(given)}", "present"
        elif value not in (None, []) and (value is not False or key == "pages"):
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False)
