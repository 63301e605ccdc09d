"""Cross-checks of a policy's tables: every name and placeholder that is used must be defined."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, product
from math import prod

from packaging.utils import canonicalize_name

from bot.document import KeyPath
from bot.errors import suggest
from bot.policy.axis_faults import matrix_faults, selector_faults, shared_axes
from bot.policy.faults import (
    INPUT_PLACEHOLDERS,
    JOB_PLACEHOLDERS,
    Faults,
    unknown,
    unknown_placeholders,
)
from bot.policy.follow_up_faults import follow_up_faults
from bot.policy.globs import check_glob
from bot.policy.legs import FAMILIES, MAX_LEGS, PLATFORMS, TEST_PYTHON, tables_of, values_of
from bot.policy.model import Channel, KnownFailure, Policy, Selector, Workflow, bypass_of
from bot.policy.onward import SUITE_PLACEHOLDERS, onward_faults
from bot.policy.patterns import MATRIX, placeholders
from bot.policy.plan import workflows_of
from bot.policy.store_faults import known_good_faults, pages_faults, store_faults
from bot.policy.values import BadValue, check_python
from bot.wheels.contents import Contents
from bot.wheels.known_failures import MAX_PATTERNS
from bot.words import version_placeholder

_DEPENDENT_KEYS = (
    ("tag_branches", "ship_tags"),
    ("run_name", "observe"),
    ("pages", "release"),
    ("release_days", "release"),
    ("known_good_url", "known_good"),
    ("pypi_file_limit", "pypi"),
)


def faults(policy: Policy) -> Faults:
    platforms = {platform for family in policy.families.values() for platform in family.runners}
    yield from _variable_names(("variables",), policy.variables)
    for name, source in policy.sources.items():
        for pattern in source.refs:
            yield from unknown_placeholders(("sources", name, "refs"), pattern, ["version"])
    for name, family in policy.families.items():
        named = (platform for bypass in bypass_of(name, family) for platform in bypass.platforms)
        place = ("families", name, "bypass_tests_for_releases")
        yield from unknown(place, "platform", named, family.runners)
    for index, rule in enumerate(policy.exclude):
        yield from _selector(policy, ("exclude", index), rule, platforms)
    for index, bypass in enumerate(rule for rule in policy.bypass if rule.covers_cells):
        yield from _selector(policy, ("bypass", index), bypass, platforms)
    yield from _known_failures(policy, platforms)
    for name, workflow in policy.workflows.items():
        yield from _platforms(("workflows", name), workflow, platforms)
        yield from _unbuilt(("workflows", name, "must_install"), workflow.must_install, [workflow])
        yield from _job_patterns(policy, ("workflows", name), workflow, shared_axes(policy, name))
        for url in workflow.pins_from:
            known = ["platform", *shared_axes(policy, name)]
            yield from unknown_placeholders(("workflows", name, "pins_from"), url, known)
        yield from _legs(policy, ("workflows", name, "test_matrix"), workflow)
        yield from _inputs(policy, name, workflow)
    for name, channel in policy.channels.items():
        yield from _channel(policy, ("channels", name), channel)
        yield from follow_up_faults(policy, name)
        yield from _globs(("channels", name, "paths"), channel.paths)
    if policy.readiness:
        yield from _globs(("readiness", "forbidden_files"), policy.readiness.forbidden_files)
    yield from _observers(policy)
    yield from known_good_faults(policy)
    yield from pages_faults(policy)
    yield from _fork_workflows(policy)


def _families(policy: Policy, place: KeyPath, names: Iterable[str]) -> Faults:
    for _, message in unknown(place, "family", names, policy.families):
        yield place, message if policy.has_families else "the policy has no [families] to name."


def _selector(policy: Policy, place: KeyPath, rule: Selector, platforms: Collection[str]) -> Faults:
    yield from _families(policy, (*place, "families"), rule.families)
    yield from unknown((*place, "platforms"), "platform", rule.platforms, platforms)
    yield from selector_faults(policy, (*place, "matrix"), rule)
    names_target = rule.families or rule.refs or rule.platforms or rule.python or rule.matrix
    if not (names_target or isinstance(rule, KnownFailure)):
        yield place, f"this entry names no target, so it would {place[0]} every build."


def _known_failures(policy: Policy, platforms: Collection[str]) -> Faults:
    patterns = 0
    for index, entry in enumerate(policy.known_failure):
        yield from _selector(policy, ("known_failure", index), entry, platforms)
        if (patterns := patterns + len(entry.tests)) > MAX_PATTERNS:
            message = f"with these, all entries pass the limit of {MAX_PATTERNS:,} patterns."
            yield ("known_failure", index, "tests"), f"{message} Join similar ones with `*`."
            return


def _variable_names(place: KeyPath, names: Iterable[str]) -> Faults:
    for name in names:
        if name in INPUT_PLACEHOLDERS:
            yield (*place, name), f"wheelgate fills {{{name}}} itself. Rename the variable."


def _platforms(place: KeyPath, workflow: Workflow, known: Collection[str]) -> Faults:
    key = "platform" if "platform_shorthand" in workflow.model_fields_set else "platforms"
    yield from unknown((*place, key), "platform", workflow.platforms, known)
    if not workflow.platforms:
        yield place, "needs `platform`, or `platforms` with fan_out."
    elif workflow.platforms[1:] and not workflow.fan_out:
        yield (*place, "platforms"), "needs fan_out = true, since one run holds them all."


def _job_patterns(
    policy: Policy, place: KeyPath, workflow: Workflow, axes: Collection[str]
) -> Faults:
    for key, pattern in (("build_job", workflow.build_job), ("test_job", workflow.test_job)):
        legs = values_of(workflow.test_matrix) if key == "test_job" else {}
        yield from unknown_placeholders((*place, key), pattern, [*JOB_PLACEHOLDERS, *legs, *axes])
    if workflow.test_job and policy.has_families and "{family}" not in workflow.test_job:
        yield (*place, "test_job"), "must hold {family}, to tell the test jobs apart."
    if (extra := workflow.device_extra) is not None:
        yield from unknown_placeholders((*place, "device_extra"), extra, ["device"])
        if not workflow.packages:
            yield (*place, "device_extra"), "needs `packages`, whose first offers the extra."


def _unbuilt(place: KeyPath, projects: Iterable[str], workflows: Iterable[Workflow]) -> Faults:
    """Report projects that no workflow's `packages` and `owns` allow it to build."""
    allowed = ((*flow.packages, *flow.owns) if flow.packages else ["*"] for flow in workflows)
    own = list(chain.from_iterable(allowed))
    for name in projects:
        if "*" not in name and not Contents(own).is_own(canonicalize_name(name)):
            yield place, f"'{name}' is not in packages or owns. {suggest(name, own)}"


def _legs(policy: Policy, place: KeyPath, workflow: Workflow) -> Faults:
    matrix, keys = workflow.test_matrix, values_of(workflow.test_matrix)
    for key in keys:
        if key in JOB_PLACEHOLDERS:
            hint = f"Call it {TEST_PYTHON}." if key == "python" else "Rename the key."
            yield place, f"wheelgate fills {{{key}}} itself. {hint}"
        elif workflow.test_job and key not in placeholders(workflow.test_job):
            yield place, f"test_job must hold {{{key}}}, to tell the legs apart."
    for python in keys.get(TEST_PYTHON, ()):
        try:
            check_python(python)
        except BadValue as error:
            yield place, str(error)
    for table in matrix:
        yield from _families(policy, place, table.get(FAMILIES, ()))
        yield from unknown(place, "platform", table.get(PLATFORMS, ()), workflow.platforms)
        if lacking := [key for key in keys if key not in table] or (not keys and ["a key"]):
            yield place, f"a table lacks {lacking[0]}. Each must list the values of every key."
    for name, platform in product(policy.families if matrix else (), workflow.platforms):
        own = tables_of(matrix, platform, name)
        if sum(prod(map(len, axes.values())) for axes in own) > MAX_LEGS:
            yield place, f"it gives {name} more than the limit of {MAX_LEGS} legs."
        elif not own and policy.families[name].runners.get(platform):
            where = f" on {platform}" if workflow.platforms[1:] else ""
            yield place, f"it gives {name} no leg{where}. Add it to `families` of a table."


def _inputs(policy: Policy, name: str, workflow: Workflow) -> Faults:
    users = policy.channels_of(name).values()
    # A channel that only observes fills no inputs.
    scopes = [set(policy.variables_of(user)) for user in users if user.on or not user.observe]
    anywhere = set[str]().union(*map(policy.variables_of, policy.channels.values()))
    known = {*INPUT_PLACEHOLDERS, *anywhere.intersection(*scopes), *shared_axes(policy, name)}
    if not workflow.build_job and all(user.takes_from for user in users):
        known.update(SUITE_PLACEHOLDERS, map(version_placeholder, workflow.packages))
    if workflow.fan_out:
        known.add(MATRIX)
        if MATRIX in anywhere and workflow.inputs is not None:
            yield ("workflows", name, "inputs"), "wheelgate fills {matrix}. Rename that variable."
    for table, inputs in (("inputs", workflow.inputs or {}), ("fork_inputs", workflow.fork_inputs)):
        for key, template in inputs.items():
            yield from unknown_placeholders(("workflows", name, table, key), template, known)


def _channel(policy: Policy, place: KeyPath, channel: Channel) -> Faults:
    yield from unknown((*place, "workflows"), "workflow", channel.workflows, policy.workflows)
    yield from unknown((*place, "sources"), "source", channel.sources, policy.sources)
    yield from _families(policy, (*place, "families"), channel.families or ())
    yield from _families(policy, (*place, "test"), channel.test or ())
    yield from _variable_names((*place, "variables"), channel.variables)
    if not (channel.refs or channel.sources or channel.needs_no_server):
        yield place, "needs `refs` or `sources`, to say what it builds."
    if "ref" in channel.on and not channel.sources:
        yield (*place, "on"), '"ref" needs `sources`, to say which repository to watch.'
    variables = policy.variables_of(channel).values()
    if "variable" in channel.on and all(isinstance(value, str) for value in variables):
        yield (*place, "on"), '"variable" needs a variable with `newest` to watch.'
    if ("schedule" in channel.on) != (channel.schedule is not None):
        yield (*place, "schedule"), '`schedule` and on = ["schedule"] need each other.'
    if channel.ship_tags and not channel.sources:
        yield (*place, "ship_tags"), "needs `sources`, to say which tags may ship."
    for key, needed in _DEPENDENT_KEYS:
        if key in channel.model_fields_set and not getattr(channel, needed):
            yield (*place, key), f"has no effect without `{needed}`."
    yield from onward_faults(policy, place, channel)
    yield from matrix_faults(policy, (*place, "matrix"), channel)
    yield from store_faults(place, channel)
    yield from _unbuilt((*place, "pypi"), channel.pypi, policy.workflows.values())
    for name, workflow in workflows_of(policy, channel).items():
        for message in _workflow_conflicts(channel, workflow):
            yield (*place, "workflows"), f"'{name}' {message}"


def _workflow_conflicts(channel: Channel, workflow: Workflow) -> Iterator[str]:
    stores = f"{channel.staging}{channel.release}"
    if channel.on and workflow.inputs is None:
        yield "has no `inputs` table, so `on` cannot dispatch it."
    if channel.release and workflow.allow_forks:
        yield "has allow_forks, which no release channel may use."
    if "{family}" in stores and workflow.build_job and "{family}" not in workflow.build_job:
        yield "builds all families at once, but a store has {family}. Put {family} in build_job."


def _observers(policy: Policy) -> Faults:
    """Report channels that observe the same runs, since a run can belong to only one."""
    seen: dict[tuple[str, str], dict[str | None, str]] = {}
    for name, channel in policy.channels.items():
        title = channel.run_name
        files = [workflow.file for workflow in workflows_of(policy, channel).values()]
        for pair in ((file, event) for file in files for event in set(channel.observe)):
            titles = seen.setdefault(pair, {})
            same = (c for t, c in titles.items() if None in (t, title) or t == title)
            if other := next(same, None):
                message = f"channel '{other}' already observes {pair[1]} runs of {pair[0]}."
                advice = "Give each a run_name of its own."
                if other == name:
                    advice = "A run is of one workflow: make them one, with `platforms`."
                yield ("channels", name, "observe"), f"{message} {advice}"
            titles[title] = name


def _fork_workflows(policy: Policy) -> Faults:
    """Report workflows with `allow_forks` whose file a release channel also uses."""
    releasing = {
        workflow.file: name
        for name, channel in policy.channels.items()
        for workflow in workflows_of(policy, channel).values()
        if channel.release and not workflow.allow_forks
    }
    for name, workflow in policy.workflows.items():
        if workflow.allow_forks and workflow.file in releasing:
            message = (
                f"release channel '{releasing[workflow.file]}' uses {workflow.file} too. "
                "Give forks a workflow file of their own."
            )
            yield ("workflows", name, "allow_forks"), message


def _globs(place: KeyPath, patterns: Sequence[str]) -> Faults:
    for pattern in patterns:
        try:
            check_glob(pattern)
        except BadValue as error:
            yield place, str(error)
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        yield place, "every pattern starts with !, so nothing matches. Put '**' first."
