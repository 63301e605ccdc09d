"""The runs and cells that a channel stands for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import TypeVar

from bot.errors import BadInput, Refused, suggest
from bot.model import Model
from bot.policy.cell import AboutCell, Cell
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import fill, matches_any
from bot.policy.refs import source_of
from bot.policy.values import check_python, check_ref, check_setting

T = TypeVar("T")


class PlannedCell(AboutCell):
    families: tuple[str, ...]
    tested: tuple[str, ...]


class PlannedRun(Model):
    name: str
    """The workflow's name in the policy."""
    workflow: str
    """Its file."""
    inputs: dict[str, str]
    cells: tuple[PlannedCell, ...]


@dataclass(frozen=True)
class Selection:
    """A part of a channel's matrix. What is left empty is the channel's own."""

    refs: Collection[str]
    python: Collection[str] = ()
    workflows: Collection[str] = ()
    platforms: Collection[str] = ()
    families: Collection[str] = ()
    settings: Mapping[str, str] = field(default_factory=dict)
    """Values that a person gave to declared variables."""
    fork: bool = False


def pick(kind: str, name: str, known: Mapping[str, T]) -> T:
    """A named entry of the policy, or an error that offers the nearest name."""
    if name not in known:
        raise BadInput(f"Unknown {kind} {name[:80]!r}. {suggest(name, known)}")
    return known[name]


def workflows_of(policy: Policy, channel: Channel) -> dict[str, Workflow]:
    return {name: policy.workflows[name] for name in channel.workflows}


def plan_cell(policy: Policy, channel: Channel, cell: Cell) -> PlannedCell:
    """What the policy expects of one cell. It has no families if all are excluded."""
    wanted = set(channel.families or policy.families) - excluded_families(policy, cell)
    platform = cell.platform
    built = tuple(n for n, f in policy.families.items() if n in wanted and platform in f.runners)
    tested = tuple(name for name in built if is_tested(policy, channel, platform, name))
    return PlannedCell(**cell.values, families=built, tested=tested)


def excluded_families(policy: Policy, cell: Cell) -> set[str]:
    return {
        family
        for rule in policy.exclude
        if (not rule.refs or matches_any(rule.refs, cell.ref))
        and (not rule.platforms or cell.platform in rule.platforms)
        and (not rule.python or cell.python in rule.python)
        for family in rule.families or policy.families
    }


def is_tested(policy: Policy, channel: Channel, platform: str, family: str) -> bool:
    """Whether the channel gives a built family a test job."""
    has_runner = family in policy.families and bool(policy.families[family].runners.get(platform))
    return has_runner and (channel.test is None or family in channel.test)


def plan_runs(
    policy: Policy, channel_name: str, request: Selection, known: Mapping[str, str] | None = None
) -> list[PlannedRun]:
    """The runs of a request. `known` fills placeholders; the unknown ones stay as they are."""
    channel = pick("channel", channel_name, policy.channels)
    _check(policy, channel, request)
    if request.families:
        channel = channel.replace(families=tuple(request.families))
    constants = {k: v for k, v in policy.variables_of(channel).items() if isinstance(v, str)}
    values = {**constants, **(known or {}), **request.settings, "channel": channel_name}
    runs = []
    for name, workflow in _chosen(policy, channel, request).items():
        cells = plan_cells(policy, channel, workflow.platform, request.refs, request.python)
        templates = (workflow.inputs or {}) | (workflow.fork_inputs if request.fork else {})
        for group in [cells] if workflow.fan_out and cells else [[cell] for cell in cells]:
            filled = values | _cell_values(policy, channel, group[0])
            inputs = {key: fill(template, filled) for key, template in templates.items()}
            runs.append(
                PlannedRun(name=name, workflow=workflow.file, inputs=inputs, cells=tuple(group))
            )
    return runs


def _check(policy: Policy, channel: Channel, request: Selection) -> None:
    workflows = workflows_of(policy, channel)
    for name in request.workflows:
        pick("workflow of this channel", name, workflows)
    for platform in request.platforms:
        pick("platform", platform, {each.platform: each for each in workflows.values()})
    for family in request.families:
        pick("family", family, policy.families)
    for name, value in request.settings.items():
        pick("variable", name, policy.variables_of(channel))
        check_setting(value)
    for ref in request.refs:
        check_ref(ref)
    for python in request.python:
        check_python(python)


def _chosen(policy: Policy, channel: Channel, request: Selection) -> dict[str, Workflow]:
    chosen = {
        name: workflow
        for name, workflow in workflows_of(policy, channel).items()
        if (not request.workflows or name in request.workflows)
        and (not request.platforms or workflow.platform in request.platforms)
    }
    if request.fork and (closed := [name for name, w in chosen.items() if not w.allow_forks]):
        raise Refused(
            f"A fork's code may not go to workflow '{closed[0]}', which lacks allow_forks."
        )
    return chosen


def plan_cells(
    policy: Policy, channel: Channel, platform: str, refs: Iterable[str], python: Iterable[str] = ()
) -> list[PlannedCell]:
    """The cells of some refs, for the channel's Pythons or those given, unless excluded."""
    pairs = dict.fromkeys(product(refs, python or channel.python))
    cells = (plan_cell(policy, channel, Cell(platform, python, ref)) for ref, python in pairs)
    return [cell for cell in cells if cell.families]


def _cell_values(policy: Policy, channel: Channel, planned: PlannedCell) -> dict[str, str]:
    values = {
        "families": ";".join(planned.families),
        # GitHub replaces an empty input by its default, which may mean "test everything".
        "tested": ";".join(planned.tested) or "none",
        **planned.cell.values,
    }
    if source := source_of(policy, channel, planned.ref):
        values["source_repository"] = source.repository
    return values
