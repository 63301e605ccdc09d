"""Expanding a channel's matrix into cells, and into workflow runs with their inputs."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import TypeVar

from bot.errors import BadInput, Refused, suggest
from bot.model import Model
from bot.policy.cell import AboutCell, Cell
from bot.policy.legs import legs_of
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import MATRIX, fill, placeholders
from bot.policy.refs import source_of
from bot.policy.values import check_python, check_ref, check_setting

T = TypeVar("T")

MAX_MATRIX, MAX_INPUTS = 256, 65_535
"""GitHub's limits on the jobs of one matrix, and on the characters of one dispatch's inputs."""
MAX_PLANNED_TEXT = 20_000_000
"""The limit on the total length of all inputs in a plan."""


class PlannedCell(AboutCell):
    families: tuple[str, ...]
    tested: tuple[str, ...]


class PlannedRun(Model):
    name: str
    """The workflow's name in the policy."""
    workflow: str
    """The workflow's file name."""
    inputs: dict[str, str]
    cells: tuple[PlannedCell, ...]


@dataclass(frozen=True)
class Selection:
    """The part of a channel's matrix that a request asks to build. An empty filter selects all."""

    refs: Collection[str]
    python: Collection[str] = ()
    workflows: Collection[str] = ()
    platforms: Collection[str] = ()
    families: Collection[str] = ()
    axes: Mapping[str, Collection[str]] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    """Values from the request that override the policy's variables."""
    fork: bool = False


def pick(kind: str, name: str, known: Mapping[str, T]) -> T:
    """Return `known[name]`, or raise BadInput with a suggestion of the closest name."""
    if name not in known:
        raise BadInput(f"Unknown {kind} {name[:80]!r}. {suggest(name, known)}")
    return known[name]


def building_channel(policy: Policy, name: str) -> Channel:
    """Look up a channel by name. Raises BadInput if it has `from`, and so builds nothing."""
    if (channel := pick("channel", name, policy.channels)).takes_from:
        raise BadInput(f"Channel {name} builds nothing. Give it a release: promote RECEIPT --to.")
    return channel


def workflows_of(policy: Policy, channel: Channel) -> dict[str, Workflow]:
    """Return a channel's workflows by name. Unknown names, which loading reports, are skipped."""
    return {name: policy.workflows[name] for name in channel.workflows if name in policy.workflows}


def plan_cell(policy: Policy, channel: Channel, cell: Cell) -> PlannedCell:
    """Work out which families the policy builds and tests in a cell: none if all are excluded."""
    wanted = set(channel.families or policy.families) - excluded_families(policy, cell)
    runners = {name: family.runners for name, family in policy.families.items() if name in wanted}
    built = tuple(name for name in runners if cell.platform in runners[name])
    asked = wanted if channel.test is None else set(channel.test)
    tested = tuple(name for name in built if name in asked and runners[name][cell.platform])
    return PlannedCell(**cell.fields, families=built, tested=tested)


def excluded_families(policy: Policy, cell: Cell) -> set[str]:
    named = [rule.families for rule in policy.exclude if rule.fits(cell)]
    return set().union(*named) if all(named) else set(policy.families)


def builds_per_family(channel: Channel, workflow: Workflow) -> bool:
    """Whether families are built separately: `build_job`, or else a store's URL, has `{family}`."""
    stores = "" if channel.takes_from else f"{channel.staging}{channel.release}"
    return "{family}" in (workflow.build_job or stores)


def is_tested(policy: Policy, channel: Channel, platform: str, family: str) -> bool:
    """Whether the channel gives a built family a test job."""
    has_runner = family in policy.families and bool(policy.families[family].runners.get(platform))
    return has_runner and (channel.test is None or family in channel.test)


def plan_runs(
    policy: Policy, channel_name: str, request: Selection, known: Mapping[str, str] | None = None
) -> list[PlannedRun]:
    """Plan the runs for a request. `known` has placeholder values; unknown ones stay unfilled."""
    channel = pick("channel", channel_name, policy.channels)
    _check_request(policy, channel, request)
    channel = narrowed(channel.as_suite if channel.takes_from else channel, request)
    constants = {k: v for k, v in policy.variables_of(channel).items() if isinstance(v, str)}
    values = {**constants, **(known or {}), **request.settings, "channel": channel_name}
    runs, size = [], 0
    for name, workflow in _requested_workflows(policy, channel, request).items():
        platforms = [p for p in workflow.platforms if p in (request.platforms or [p])]
        cells = plan_cells(policy, channel, platforms, request.refs)
        for group in cells_by_run(workflow, cells):
            runs.append(planned_run(policy, channel, name, group, values, fork=request.fork))
            size += sum(map(len, runs[-1].inputs.values()))
            _check_planned_text(name, size)
    return runs


def planned_run(
    policy: Policy,
    channel: Channel,
    name: str,
    cells: Sequence[PlannedCell],
    values: Mapping[str, str],
    *,
    fork: bool = False,
    own: Mapping[Cell, Mapping[str, str]] | None = None,
) -> PlannedRun:
    """Plan one run and fill its inputs. `own` maps a cell to placeholder values of its own."""
    workflow, more = policy.workflows[name], [(own or {}).get(cell.cell, {}) for cell in cells]
    templates = (workflow.inputs or {}) | (workflow.fork_inputs if fork else {})
    shared = {key: text for key, text in more[0].items() if all(m.get(key) == text for m in more)}
    filled = {**values, **_run_values(policy, channel, cells), **shared}
    used = {key for template in templates.values() for key in placeholders(template)}
    if varying := sorted(used & varying_axes(cells)):
        raise BadInput(f"Workflow '{name}' {several_values(varying[0])}")
    if workflow.fan_out and MATRIX in used:
        filled[MATRIX] = _matrix_input(policy, workflow, cells, more)
    fillings = (filled.get(key, "") for text in templates.values() for key in placeholders(text))
    _check_planned_text(name, sum(map(len, fillings)))
    inputs = {key: fill(template, filled) for key, template in templates.items()}
    if workflow.fan_out and (size := dispatch_size(inputs)) > MAX_INPUTS:
        raise BadInput(
            f"The inputs of workflow '{name}' have {size:,} characters as JSON, and GitHub takes "
            f"{MAX_INPUTS:,}. Exclude cells, or split the matrix between workflows."
        )
    return PlannedRun(name=name, workflow=workflow.file, inputs=inputs, cells=tuple(cells))


def dispatch_size(inputs: Mapping[str, str]) -> int:
    """Return the length of the inputs as JSON, once the run's id and commits are filled in."""
    late = {"id": "0" * 16, "sha": "0" * 40, "head_sha": "0" * 40}
    return len(json.dumps({name: fill(text, late) for name, text in inputs.items()}))


def _check_planned_text(workflow: str, size: int) -> None:
    if size > MAX_PLANNED_TEXT:
        raise BadInput(
            f"The inputs of workflow '{workflow}' pass the limit of {MAX_PLANNED_TEXT:,} "
            "characters for all runs together. Shorten them, or plan fewer cells."
        )


def narrowed(channel: Channel, request: Selection) -> Channel:
    """Return a copy of the channel limited to the request's families, Pythons and axis values."""
    return channel.replace(
        families=tuple(request.families) or channel.families,
        python=tuple(request.python) or channel.python,
        matrix=channel.matrix | {axis: tuple(values) for axis, values in request.axes.items()},
    )


def cells_by_run(workflow: Workflow, cells: Sequence[PlannedCell]) -> list[list[PlannedCell]]:
    """Group cells into runs: one per cell or, with `fan_out`, one per dispatched ref."""
    if not workflow.fan_out:
        return [[cell] for cell in cells]
    groups: dict[str, list[PlannedCell]] = {}
    for cell in cells:
        groups.setdefault("" if workflow.inputs is None else cell.ref, []).append(cell)
    return list(groups.values())


def _check_request(policy: Policy, channel: Channel, request: Selection) -> None:
    workflows = workflows_of(policy, channel)
    for name in request.workflows:
        pick("workflow of this channel", name, workflows)
    for platform in request.platforms:
        pick("platform", platform, {p: w for w in workflows.values() for p in w.platforms})
    for axis, values in request.axes.items():
        known = dict.fromkeys(pick("axis", axis, channel.matrix))
        for value in values:
            pick(f"value of {axis}", value, known)
    for family in request.families:
        pick("family", family, policy.families)
    for name, value in request.settings.items():
        pick("variable", name, policy.variables_of(channel))
        check_setting(value)
    for ref in request.refs:
        check_ref(ref)
    for python in request.python:
        check_python(python)


def _requested_workflows(
    policy: Policy, channel: Channel, request: Selection
) -> dict[str, Workflow]:
    chosen = {
        name: workflow
        for name, workflow in workflows_of(policy, channel).items()
        if (not request.workflows or name in request.workflows)
        and (not request.platforms or set(workflow.platforms) & set(request.platforms))
    }
    if request.fork and (closed := [name for name, w in chosen.items() if not w.allow_forks]):
        raise Refused(
            f"A fork's code may not go to workflow '{closed[0]}', which lacks allow_forks."
        )
    return chosen


def all_cells(channel: Channel, platforms: Iterable[str], refs: Iterable[str]) -> Iterator[Cell]:
    """Yield a cell for every combination of a channel's axes, including excluded ones."""
    axes = ([(axis, value) for value in values] for axis, values in sorted(channel.matrix.items()))
    for ref, platform, python, more in product(refs, platforms, channel.python, product(*axes)):
        yield Cell(platform, python, ref, more)


def plan_cells(
    policy: Policy, channel: Channel, platforms: Iterable[str], refs: Iterable[str]
) -> list[PlannedCell]:
    """Plan the channel's cells for these platforms and refs, leaving out fully excluded cells."""
    cells = dict.fromkeys(all_cells(channel, platforms, refs))
    return [planned for cell in cells if (planned := plan_cell(policy, channel, cell)).families]


def varying_axes(cells: Iterable[AboutCell]) -> set[str]:
    """Return the names of the axes whose value differs between the given cells."""
    rows = [cell.cell.values for cell in cells]
    return {axis for row in rows for axis, value in row.items() if value != rows[0].get(axis)}


def several_values(axis: str) -> str:
    return f"builds several values of {axis} in one run, so no input can hold it. Use {{matrix}}."


def _families(cells: Sequence[PlannedCell]) -> dict[str, str]:
    built = dict.fromkeys(family for cell in cells for family in cell.families)
    tested = dict.fromkeys(family for cell in cells for family in cell.tested)
    # GitHub replaces an empty input by its default, which may mean "test everything".
    return {"families": ";".join(built), "tested": ";".join(tested) or "none"}


def _run_values(policy: Policy, channel: Channel, cells: Sequence[PlannedCell]) -> dict[str, str]:
    values = _families(cells) | cells[0].cell.values
    if source := source_of(policy, channel, cells[0].ref):
        values["source_repository"] = source.repository
    return values


def _matrix_input(
    policy: Policy,
    workflow: Workflow,
    cells: Sequence[PlannedCell],
    more: Sequence[Mapping[str, str]],
) -> str:
    """Format the cells as JSON for `strategy.matrix`. Each lists its test jobs under `tests`."""
    if len(cells) > MAX_MATRIX:
        raise BadInput(
            f"{workflow.file} would get {len(cells)} cells, and a matrix on GitHub takes "
            f"{MAX_MATRIX}. Exclude cells, or split the matrix between workflows."
        )

    def tests(cell: PlannedCell) -> Iterator[dict[str, str]]:
        for family in cell.tested:
            runner = policy.families[family].runners[cell.platform]
            for leg in legs_of(workflow.test_matrix, cell.platform, family) or [()]:
                yield {"family": family, "runner": runner, **dict(leg)}

    # So many could not fit even at ten characters each, and there may be millions.
    most = MAX_INPUTS // 10
    if next(islice((test for cell in cells for test in tests(cell)), most, None), None):
        raise BadInput(
            f"{workflow.file} would get over {most:,} test jobs in its inputs, and GitHub takes "
            f"{MAX_INPUTS:,} characters. Exclude cells, or split the matrix between workflows."
        )
    entries = [
        {**cell.cell.values, **_families([cell]), **own, "tests": list(tests(cell))}
        for cell, own in zip(cells, more, strict=True)
    ]
    return json.dumps({"include": entries}, separators=(",", ":"))
