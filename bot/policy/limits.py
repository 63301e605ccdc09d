"""Size limits for a policy, since anyone can make the server load one by a pull request."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

from bot.document import MAX_KEY_PARTS, KeyPath
from bot.policy.faults import Faults
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.plan import MAX_INPUTS, workflows_of

MAX_TEXT = 1000
MAX_CELLS = 4096
"""The most cells that a channel may have for one ref, before exclusions."""
MAX_ALL_CELLS = 20_000
MAX_STEPS = 1_000_000
"""The limit on planning work: roughly cells * (families + values listed in exclusions)."""

_LARGEST_INTEGER = 2**63 - 1
# A time further back than these would lie before the year 1.
_LARGEST = {"staging_days": 700_000, "queue_minutes": 10**9, "stale_hours": 10**9}
_ENTRIES = {
    **dict.fromkeys(("channels", "workflows", "sources", "follow_ups", "platforms"), 200),
    **dict.fromkeys(("inputs", "fork_inputs", "matrix", "test_matrix", "pins_from"), 256),
    **dict.fromkeys(
        ("paths", "forbidden_files", "exclude", "bypass", "ignore_jobs", "variables"), 1000
    ),
    "families": 2000,
    "known_failure": 500,
}
_INPUT_TABLES = ("inputs", "fork_inputs", "variables")


def value_faults(value: Any, place: KeyPath = ()) -> Faults:
    """Find numbers, strings, lists and tables over their limits in the raw TOML values."""
    if len(place) > MAX_KEY_PARTS:
        yield place, "values are nested too deeply."
    elif isinstance(value, int) and abs(value) > (most := _largest(place[-1])):
        yield place, f"is beyond the limit of {most:,}. Lower it."
    elif isinstance(value, str):
        most = MAX_INPUTS if place[1:] and place[-2] in _INPUT_TABLES else MAX_TEXT
        if len(value) > most:
            yield place, f"is longer than the limit of {most:,} characters. Shorten it."
    elif isinstance(value, dict | list):
        most = _ENTRIES.get(str(place[-1]) if place else "", len(value))
        if len(value) > most:
            yield place, f"has {len(value):,} entries, and the limit is {most:,}. List fewer."
            return
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from value_faults(item, (*place, key))


def clamped(value: Any, key: str = "") -> Any:
    """Return a policy's raw TOML values, with each integer capped at its limit."""
    if isinstance(value, dict):
        return {name: clamped(item, name) for name, item in value.items()}
    return min(value, _largest(key)) if isinstance(value, int) else value


def _largest(key: str | int) -> int:
    return _LARGEST.get(str(key), _LARGEST_INTEGER)


def size_faults(policy: Policy) -> Faults:
    """Report the first channel or workflow that makes the policy too large to plan."""
    for name, channel in policy.channels.items():
        platforms = sum(len(flow.platforms) for flow in workflows_of(policy, channel).values())
        if _cells_per_platform(channel) * platforms > MAX_CELLS:
            fault = f"it gives each ref more than the limit of {MAX_CELLS:,} cells."
            yield ("channels", name, "matrix"), fault
            return
    excluded = sum(
        1 + sum(map(len, (rule.families, rule.refs, rule.platforms, rule.python)))
        + _count_values(rule.matrix)
        for rule in (*policy.exclude, *(bypass for bypass in policy.bypass if bypass.covers_cells))
    )  # fmt: skip
    all_cells = steps = 0
    for place, workflow, cells in _matrices(policy):
        tables = sum(map(_count_values, workflow.test_matrix)) or 1
        all_cells += cells
        steps += cells * (len(policy.families) + excluded)
        steps += len(workflow.platforms) * len(policy.families) * tables
        if all_cells > MAX_ALL_CELLS:
            fault = f"the policy has more than the limit of {MAX_ALL_CELLS:,} cells"
        elif steps > MAX_STEPS:
            fault = (
                f"cells and legs, times families and exclusions, pass the limit of {MAX_STEPS:,}"
            )
        else:
            continue
        yield place, f"with this, {fault}. List fewer refs, Pythons or families."
        return


def _count_values(table: Mapping[str, tuple[str, ...]]) -> int:
    return sum(map(len, table.values()))


def _matrices(policy: Policy) -> Iterator[tuple[KeyPath, Workflow, int]]:
    """Yield (key path, workflow, cell count) for each use of a workflow by a channel.

    Every workflow is first yielded once with a count of 0, so that unused ones are checked too.
    """
    for name, workflow in policy.workflows.items():
        yield ("workflows", name), workflow, 0
    for name, channel in policy.channels.items():
        cells = _cells_per_platform(channel) * _count_refs(policy, channel)
        for workflow in workflows_of(policy, channel).values():
            yield ("channels", name), workflow, cells * len(workflow.platforms)


def _cells_per_platform(channel: Channel) -> int:
    return prod(map(len, [channel.python, *channel.matrix.values()]))


def _count_refs(policy: Policy, channel: Channel) -> int:
    """Count a channel's refs, taking each pattern of a source as one."""
    sources = (policy.sources[name] for name in channel.sources if name in policy.sources)
    return len(channel.refs) + sum(len(source.refs) for source in sources) or 1
