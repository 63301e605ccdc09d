"""Checks of a channel's matrix axes, and of their placeholders in job names and inputs."""

from collections.abc import Iterator

from bot.document import KeyPath
from bot.policy.faults import (
    FOLLOW_UP_PLACEHOLDERS,
    INPUT_PLACEHOLDERS,
    JOB_PLACEHOLDERS,
    Faults,
    unknown,
)
from bot.policy.legs import TEST_PYTHON, values_of
from bot.policy.model import Channel, Policy, Selector, Workflow
from bot.policy.patterns import MATRIX, placeholders
from bot.policy.plan import plan_cells, several_values, varying_axes, workflows_of

_RESERVED = {*JOB_PLACEHOLDERS, *INPUT_PLACEHOLDERS, *FOLLOW_UP_PLACEHOLDERS, MATRIX, "tests"}


def shared_axes(policy: Policy, workflow: str) -> set[str]:
    """Return the names of the `matrix` axes that all channels using this workflow have."""
    matrices = [channel.matrix for channel in policy.channels_of(workflow).values()]
    anywhere = {axis for channel in policy.channels.values() for axis in channel.matrix}
    return anywhere.intersection(*matrices)


def selector_faults(policy: Policy, place: KeyPath, rule: Selector) -> Faults:
    known = values_of(channel.matrix for channel in policy.channels.values())
    yield from unknown(place, "axis", rule.matrix, known)
    for axis in rule.matrix.keys() & known.keys():
        yield from unknown((*place, axis), f"value of {axis}", rule.matrix[axis], known[axis])


def matrix_faults(policy: Policy, place: KeyPath, channel: Channel) -> Faults:
    workflows = workflows_of(policy, channel)
    legs = {key for flow in workflows.values() for key in values_of(flow.test_matrix)}
    for axis in channel.matrix:
        if axis in _RESERVED or axis == TEST_PYTHON:
            yield (*place, axis), f"wheelgate fills {{{axis}}} itself. Rename the axis."
        elif placeholders(f"{{{axis}}}") != [axis]:
            yield (*place, axis), "an axis's name is a letter, then letters, digits, _ and -."
        elif axis in legs or axis in policy.variables_of(channel):
            other = "key of test_matrix" if axis in legs else "variable"
            yield (*place, axis), f"a {other} has this name too. Rename one of them."
    for name, workflow in workflows.items():
        for message in _axis_placeholder_faults(policy, channel, workflow):
            yield (*place[:-1], "workflows"), f"'{name}' {message}"


def _axis_placeholder_faults(policy: Policy, channel: Channel, workflow: Workflow) -> Iterator[str]:
    """Yield a message for each axis with several values that a workflow cannot tell apart.

    With `fan_out`, the axis must be in the job patterns and in no input. Without `fan_out`, a
    `matrix` axis must be in an input.
    """
    inputs = (*(workflow.inputs or {}).values(), *workflow.fork_inputs.values())
    used = {name for template in inputs for name in placeholders(template)}
    # Exclusions limited to some refs are ignored, since the other refs still build those values.
    general = policy.replace(exclude=tuple(rule for rule in policy.exclude if not rule.refs))
    for axis in sorted(varying_axes(plan_cells(general, channel, workflow.platforms, [""]))):
        for key, pattern in (("build_job", workflow.build_job), ("test_job", workflow.test_job)):
            if workflow.fan_out and pattern and axis not in placeholders(pattern):
                yield f"builds several values of {axis} in one run, so {key} must hold {{{axis}}}."
        if workflow.fan_out and axis in used:
            yield several_values(axis)
        elif not workflow.fan_out and inputs and axis in channel.matrix.keys() - used:
            yield f"has no input with {{{axis}}}, so its runs would not know what to build."
