"""What a change to a policy does to the matrix."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from math import prod
from typing import Any, Literal, NamedTuple

from bot.errors import BadInput
from bot.policy.model import Bypass, Channel, Policy
from bot.policy.plan import builds_per_family, plan_cells
from bot.policy.refs import channel_has, fixed_prefix, named_refs

MAX_TARGETS = 100_000
"""Anyone may propose a policy, so the work that it causes is bounded."""


class PlannedTarget(NamedTuple):
    ref: str
    """A ref, or a source's pattern, which counts as one."""
    platform: str
    python: str
    family: str
    test: Literal["tested", "bypassed", "untested"]
    axes: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Matrix:
    targets: tuple[PlannedTarget, ...] = ()
    builds: int = 0
    minutes: int = 0
    unpriced: frozenset[str] = frozenset()
    """Its workflows that have no `build_minutes`."""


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
    bypasses: list[tuple[str, str, Bypass]]
    """Each family and platform that may ship untested newly, or for longer."""
    settings: dict[str, tuple[str | None, str | None]]
    """Each key whose value differs, before and after."""
    shortened: list[tuple[str, int | None, int]]
    """Each channel that deletes releases newly, or sooner, with its `release_days` then and now."""


def compare(before: Policy | None, after: Policy) -> Comparison:
    # An exclusion that came or went singles out a ref which a pattern would otherwise hide.
    was, now = ({repr(rule): rule for rule in p.exclude} for p in (before or after, after))
    rules = [(was | now)[key] for key in was.keys() ^ now.keys()]
    singled = sorted({ref for rule in rules for ref in rule.refs})
    _check_size(after, len(singled))
    try:
        _check_size(before or after, len(singled))
    except BadInput:
        return compare(None, after)  # A change that shrinks such a policy must be able to pass.
    names = dict.fromkeys([*after.channels, *(before.channels if before else ())])
    changes = (
        ChannelChange(name, _matrix(before, name, singled), _matrix(after, name, singled))
        for name in names
    )
    old, new = (dict(_settings(p.model_dump(mode="json"))) if p else {} for p in (before, after))
    allowed = _bypasses(before) if before else {}
    return Comparison(
        channels=[change for change in changes if change.gained or change.lost or change.minutes],
        bypasses=[
            (*key, each) for key, each in _bypasses(after).items() if _adds(each, allowed.get(key))
        ],
        settings={
            key: (old.get(key), new.get(key))
            for key in (new | old if before else ())
            if old.get(key) != new.get(key)
        },
        shortened=list(_shortened(before, after)),
    )


def _shortened(before: Policy | None, after: Policy) -> Iterator[tuple[str, int | None, int]]:
    for name, channel in after.channels.items():
        old = before.channels.get(name) if before else None
        was = old.release_days if old and old.release == channel.release else None
        if (days := channel.release_days) and (was is None or days < was):
            yield name, was, days


def _check_size(policy: Policy, singled: int) -> None:
    cells = 0
    for channel in policy.channels.values():
        patterns = sum(len(policy.sources[name].refs) for name in channel.sources)
        refs = len(channel.refs) + patterns * (1 + singled) + singled
        platforms = sum(len(policy.workflows[name].all_platforms) for name in channel.workflows)
        cells += refs * platforms * prod(map(len, [channel.python, *channel.matrix.values()]))
    rules = sum(1 + len(rule.refs) for rule in policy.exclude)
    if cells * (len(policy.families) + rules) > MAX_TARGETS:
        raise BadInput(
            f"The matrix is too large to review: its cells, times its families and exclusions, "
            f"exceed {MAX_TARGETS:,}. List fewer refs or Pythons."
        )


def _without(matrix: Matrix, other: Matrix) -> list[PlannedTarget]:
    known = set(other.targets)
    return [target for target in dict.fromkeys(matrix.targets) if target not in known]


def _adds(new: Bypass, old: Bypass | None) -> bool:
    return old is None or (new.until or date.max) > (old.until or date.max)


def _bypasses(policy: Policy) -> dict[tuple[str, str], Bypass]:
    return {
        (name, platform): bypass
        for bypass in policy.bypass
        for name in bypass.families or policy.families
        for platform in bypass.platforms or policy.families[name].runners
    }


def _refs(policy: Policy, channel: Channel, singled: list[str]) -> dict[str, str]:
    """Each ref or pattern, by the label that it is shown with."""
    named = [*named_refs(policy, channel), *(r for r in singled if channel_has(policy, channel, r))]
    return {ref: ref for ref in named} | {
        f"{pattern} {source.versions}".strip(): pattern
        for source in (policy.sources[name] for name in channel.sources)
        for pattern in source.refs
        if fixed_prefix(pattern) != pattern
    }


def _matrix(policy: Policy | None, name: str, singled: list[str]) -> Matrix:
    if policy is None or name not in policy.channels:
        return Matrix()
    channel, targets, builds, minutes = policy.channels[name], [], 0, 0
    planned = (
        (label, workflow, cell)
        for label, ref in _refs(policy, channel, singled).items()
        for workflow in (policy.workflows[key] for key in channel.workflows)
        for cell in plan_cells(policy, channel, workflow.all_platforms, [ref])
    )
    for label, workflow, cell in planned:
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


def _settings(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            for entry in value:
                given = {name: each for name, each in entry.items() if each}
                yield f"{prefix}{key} {json.dumps(given)}", "present"
        elif value not in (None, []) and (value is not False or key == "pages"):
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False)
