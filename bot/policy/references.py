"""Checks between the tables of a policy: every name and placeholder must lead somewhere."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from math import prod

from packaging.utils import canonicalize_name

from bot.document import Place
from bot.errors import suggest
from bot.policy.automation import version_placeholder
from bot.policy.globs import check_glob
from bot.policy.legs import FAMILIES, MAX_LEGS, TEST_PYTHON, axes_of, values_of
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import placeholders
from bot.policy.values import BadValue, check_python
from bot.wheels.contents import Contents

Faults = Iterator[tuple[Place, str]]

_OF_CELL = ("platform", "python", "ref")
_OF_ANY_DISPATCH = (*_OF_CELL, "families", "channel", "id", "sha", "source_repository")
JOB_PLACEHOLDERS = (*_OF_CELL, "family", "runner")
INPUT_PLACEHOLDERS = (*_OF_ANY_DISPATCH, "tested", "head_repository", "head_sha")
FOLLOW_UP_PLACEHOLDERS = (*_OF_ANY_DISPATCH, "family", "runner", "run_id", "version", "index_url")


def faults(policy: Policy) -> Faults:
    platforms = {platform for family in policy.families.values() for platform in family.runners}
    yield from _variable_names(("variables",), policy.variables)
    for name, source in policy.sources.items():
        for pattern in source.refs:
            yield from unknown_placeholders(("sources", name, "refs"), pattern, ["version"])
    for name, family in policy.families.items():
        if not isinstance(bypass := family.bypass_tests_for_releases, bool):
            place = ("families", name, "bypass_tests_for_releases")
            yield from unknown(place, "platform", bypass, family.runners)
    for index, rule in enumerate(policy.exclude):
        yield from unknown(("exclude", index, "families"), "family", rule.families, policy.families)
        yield from unknown(("exclude", index, "platforms"), "platform", rule.platforms, platforms)
        if not (rule.families or rule.refs or rule.platforms or rule.python):
            yield ("exclude", index), "this entry is empty, so it would exclude every build."
    for name, workflow in policy.workflows.items():
        place = ("workflows", name, "platform")
        yield from unknown(place, "platform", [workflow.platform], platforms)
        yield from _must_install(("workflows", name, "must_install"), workflow)
        yield from _job_patterns(("workflows", name), workflow)
        yield from _legs(policy, ("workflows", name, "test_matrix"), workflow)
        yield from _inputs(policy, name, workflow)
    for name, channel in policy.channels.items():
        yield from _channel(policy, ("channels", name), channel)
    yield from _observers(policy)
    yield from _automation(policy)
    yield from _pulls(policy)


def unknown(place: Place, kind: str, names: Iterable[str], known: Collection[str]) -> Faults:
    for name in names:
        if name not in known:
            yield place, f"unknown {kind} '{name}'. {suggest(name, sorted(known))}"


def unknown_placeholders(place: Place, template: str, known: Iterable[str]) -> Faults:
    used = [f"{{{name}}}" for name in placeholders(template)]
    return unknown(place, "placeholder", used, [f"{{{name}}}" for name in known])


def _variable_names(place: Place, names: Iterable[str]) -> Faults:
    for name in names:
        if name in INPUT_PLACEHOLDERS:
            yield (*place, name), f"wheelgate fills {{{name}}} itself. Rename the variable."


def _job_patterns(place: Place, workflow: Workflow) -> Faults:
    for key, pattern in (("build_job", workflow.build_job), ("test_job", workflow.test_job)):
        legs = values_of(workflow.test_matrix) if key == "test_job" else {}
        yield from unknown_placeholders((*place, key), pattern, [*JOB_PLACEHOLDERS, *legs])
        if workflow.fan_out and not {"python", "ref"} & set(placeholders(pattern)):
            yield (*place, key), "with fan_out, a job's name must tell its {python} or {ref}."
    if "{family}" not in workflow.test_job:
        yield (*place, "test_job"), "must hold {family}, to tell the test jobs apart."
    if (extra := workflow.device_extra) is not None:
        yield from unknown_placeholders((*place, "device_extra"), extra, ["device"])
        if not workflow.packages:
            yield (*place, "device_extra"), "needs `packages`, whose first offers the extra."


def _must_install(place: Place, workflow: Workflow) -> Faults:
    contents = Contents(workflow.packages, workflow.owns)
    for name in workflow.must_install if workflow.packages else ():
        if not contents.is_own(canonicalize_name(name)):
            yield place, f"'{name}' is not in packages or owns. {suggest(name, workflow.packages)}"


def _legs(policy: Policy, place: Place, workflow: Workflow) -> Faults:
    matrix, keys = workflow.test_matrix, values_of(workflow.test_matrix)
    for key in keys:
        if key in JOB_PLACEHOLDERS:
            hint = f"Call it {TEST_PYTHON}." if key == "python" else "Rename the key."
            yield place, f"wheelgate fills {{{key}}} itself. {hint}"
        elif key not in placeholders(workflow.test_job):
            yield place, f"test_job must hold {{{key}}}, to tell the legs apart."
    for python in keys.get(TEST_PYTHON, ()):
        try:
            check_python(python)
        except BadValue as error:
            yield place, str(error)
    for table in matrix:
        yield from unknown(place, "family", table.get(FAMILIES, ()), policy.families)
        if lacking := [key for key in keys if key not in table] or (not keys and ["a key"]):
            yield place, f"a table lacks {lacking[0]}. Each must list the values of every key."
    for name, family in policy.families.items() if matrix else ():
        own = [axes_of(table) for table in matrix if name in table.get(FAMILIES, [name])]
        if sum(prod(map(len, axes.values())) for axes in own) > MAX_LEGS:
            yield place, f"it gives {name} more than the limit of {MAX_LEGS} legs."
        elif not own and family.runners.get(workflow.platform):
            yield place, f"it gives {name} no leg. Add it to `families` of a table."


def _inputs(policy: Policy, name: str, workflow: Workflow) -> Faults:
    if workflow.fan_out and workflow.inputs is not None:
        yield ("workflows", name, "inputs"), "a fan_out workflow is observed, so it has no inputs."
    users = [channel for channel in policy.channels.values() if name in channel.workflows]
    # A channel that only observes fills no inputs.
    scopes = [set(policy.variables_of(user)) for user in users if user.on or not user.observe]
    anywhere = set(policy.variables).union(*(each.variables for each in policy.channels.values()))
    known = set(INPUT_PLACEHOLDERS) | anywhere.intersection(*scopes)
    for table, inputs in (("inputs", workflow.inputs or {}), ("fork_inputs", workflow.fork_inputs)):
        for key, template in inputs.items():
            yield from unknown_placeholders(("workflows", name, table, key), template, known)


def _channel(policy: Policy, place: Place, channel: Channel) -> Faults:
    yield from unknown((*place, "workflows"), "workflow", channel.workflows, policy.workflows)
    yield from unknown((*place, "sources"), "source", channel.sources, policy.sources)
    yield from unknown((*place, "families"), "family", channel.families or (), policy.families)
    yield from unknown((*place, "test"), "family", channel.test or (), policy.families)
    yield from _variable_names((*place, "variables"), channel.variables)
    if not channel.refs and not channel.sources:
        yield place, "needs `refs` or `sources`, to say what it builds."
    if "ref" in channel.on and not channel.sources:
        yield (*place, "on"), '"ref" needs `sources`, to say which repository to watch.'
    if ("schedule" in channel.on) != (channel.schedule is not None):
        yield (*place, "schedule"), '`schedule` and on = ["schedule"] need each other.'
    yield from _stores(place, channel)
    for name in channel.workflows:
        if workflow := policy.workflows.get(name):
            for message in _workflow_conflicts(channel, workflow):
                yield (*place, "workflows"), f"'{name}' {message}"


def _stores(place: Place, channel: Channel) -> Faults:
    for key in ("staging", "staging_url", "release", "release_url"):
        yield from unknown_placeholders((*place, key), getattr(channel, key) or "", ["family"])
    if channel.release and not channel.staging:
        yield (*place, "release"), "needs `staging`, the store that wheels are promoted from."
    if channel.release and channel.staging and channel.release.startswith(channel.staging):
        yield (*place, "release"), "lies inside `staging`, which builds can write to."


def _workflow_conflicts(channel: Channel, workflow: Workflow) -> Iterator[str]:
    if channel.on and workflow.inputs is None:
        yield "has no `inputs` table, so `on` cannot dispatch it."
    if channel.release and workflow.allow_forks:
        yield "has allow_forks, which no release channel may use."
    if "{family}" in f"{channel.staging}{channel.release}" and not workflow.builds_per_family:
        yield "builds all families at once, but a store has {family}. Put {family} in build_job."


def _observers(policy: Policy) -> Faults:
    """Two channels that observe the same runs are a fault, since a run belongs to one."""
    seen: dict[tuple[str, str], str] = {}
    for name, channel in policy.channels.items():
        files = [policy.workflows[w].file for w in channel.workflows if w in policy.workflows]
        for pair in ((file, event) for file in files for event in set(channel.observe)):
            if pair in seen:
                message = f"channel '{seen[pair]}' already observes {pair[1]} runs of {pair[0]}."
                yield ("channels", name, "observe"), message
            seen[pair] = name


def _follow_up(policy: Policy, channel: Channel, place: Place, index: int) -> Faults:

    rule = channel.follow_ups[index]
    workflows = [policy.workflows[name] for name in channel.workflows if name in policy.workflows]
    if any(rule.name == other.name for other in channel.follow_ups[:index]):
        yield (*place, "name"), f"the channel already has a follow-up '{rule.name}'."
    if rule.after == "promotion" and not channel.release:
        yield (*place, "after"), "the channel has no `release`, so it promotes nothing."
    yield from unknown((*place, "families"), "family", rule.families, policy.families)
    yield from unknown((*place, "python"), "Python version", rule.python, channel.python)
    platforms = {workflow.platform for workflow in workflows}
    yield from unknown((*place, "platforms"), "platform", rule.platforms, platforms)
    known = [*FOLLOW_UP_PLACEHOLDERS, *policy.variables_of(channel)]
    known += [version_placeholder(name) for workflow in workflows for name in workflow.packages]
    for key, template in rule.inputs.items():
        yield from unknown_placeholders((*place, "inputs", key), template, known)


def _automation(policy: Policy) -> Faults:
    for name, channel in policy.channels.items():
        variables = policy.variables_of(channel).values()
        if "variable" in channel.on and all(isinstance(each, str) for each in variables):
            yield ("channels", name, "on"), '"variable" needs a variable with `newest` to watch.'
        for index in range(len(channel.follow_ups)):
            yield from _follow_up(policy, channel, ("channels", name, "follow_ups", index), index)


def _pulls(policy: Policy) -> Faults:
    releasing = {
        policy.workflows[workflow].file: name
        for name, channel in policy.channels.items()
        for workflow in channel.workflows
        if channel.release and workflow in policy.workflows
        if not policy.workflows[workflow].allow_forks
    }
    for name, workflow in policy.workflows.items():
        if workflow.allow_forks and workflow.file in releasing:
            message = (
                f"release channel '{releasing[workflow.file]}' uses {workflow.file} too. "
                "Give forks a workflow file of their own."
            )
            yield ("workflows", name, "allow_forks"), message
    for name, channel in policy.channels.items():
        yield from _globs(("channels", name, "paths"), channel.paths)
    if policy.readiness:
        yield from _globs(("readiness", "forbidden_files"), policy.readiness.forbidden_files)


def _globs(place: Place, patterns: Sequence[str]) -> Faults:
    for pattern in patterns:
        try:
            check_glob(pattern)
        except BadValue as error:
            yield place, str(error)
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        yield place, "every pattern starts with !, so nothing matches. Put '**' first."
