"""Finds families, Pythons and refs that runs use but the policy omits, and suggests the TOML."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot import words
from bot.errors import BadInput
from bot.gate.terms import Terms
from bot.policy import references
from bot.policy.cell import Cell
from bot.policy.legs import FAMILIES, PLATFORMS, LegTable, axes_of, legs_of
from bot.policy.model import Channel, Policy
from bot.policy.plan import excluded_families
from bot.policy.refs import channel_has, version_order
from bot.policy.values import check_name, check_python, check_ref
from bot.status.summary import BuildSummary
from bot.toml_text import Value, toml_key, toml_line


@dataclass(frozen=True)
class Gap:
    """Something that runs build or test and the policy omits, with the TOML that adds it."""

    finding: str
    """A sentence that says what the runs build or test and the policy omits."""
    table: str | None
    """The policy's TOML table in which to set `lines`. None if `lines` are a new table."""
    lines: str

    @property
    def advice(self) -> str:
        return f"In [{self.table}], set:" if self.table else "Add at the end of the policy:"


def find_gaps(policy: Policy, name: str, builds: Sequence[BuildSummary]) -> list[Gap]:
    """Find what each workflow's latest night built or tested that the policy omits.

    `builds` are the builds of channel `name`, newest first.
    """
    channel, table = policy.channels[name], f"channels.{toml_key(name)}"
    judged = [build for build in builds if build.built and build.workflow in channel.workflows]
    nights = {build.workflow: build.night for build in reversed(judged)}
    latest = [build for build in judged if build.night == nights[build.workflow]]
    # Cells that wheelgate asked for came from the policy.
    cells = {cell for build in latest for cell in set(build.built) - set(build.planned)}
    cells = {cell for cell in cells if excluded_families(policy, cell) != set(policy.families)}
    return [
        *_family_gaps(policy, channel, table, _runners(policy, channel, latest)),
        *_cell_gaps(policy, name, table, cells),
    ]


def _cell_gaps(policy: Policy, name: str, table: str, cells: set[Cell]) -> Iterator[Gap]:
    channel = policy.channels[name]

    def gap(finding: str, key: str, value: Value) -> Gap:
        """Suggest a new value for a channel's key, noting the first policy error it would cause."""
        changed = policy.replace(
            channels={**policy.channels, name: channel.replace(**{key: value})}
        )
        needs = [f"First fix this: {fault}" for _, fault in references.faults(changed)]
        return Gap(" ".join([finding, *needs[:1]]), table, toml_line(key, value))

    if new := _new((cell.python for cell in cells), channel.python, check_python):
        finding = f"Runs build Python {words.some(new)}, which the channel lacks."
        yield gap(finding, "python", (*channel.python, *new))
    refs = (cell.ref for cell in cells if not channel_has(policy, channel, cell.ref))
    if new := _new(refs, (), check_ref):
        finding = f"Runs build {words.some(new)}, which the channel's refs and sources lack."
        yield gap(finding, "refs", (*channel.refs, *new))
    further = {
        axis: _new((dict(cell.axes).get(axis, "") for cell in cells), values, check_name)
        for axis, values in channel.matrix.items()
    }
    if named := [f"{axis}={value}" for axis, values in further.items() for value in values]:
        matrix = {axis: (*values, *further[axis]) for axis, values in channel.matrix.items()}
        finding = f"Runs build {words.some(named)}, which the channel's matrix lacks."
        yield gap(finding, "matrix", matrix)


def _runners(
    policy: Policy, channel: Channel, builds: Sequence[BuildSummary]
) -> dict[str, dict[str, str]]:
    """Return runner labels by family and platform, as parsed from the names of test jobs.

    The label is "" for a family that had no test job.
    """
    devices = {device for family in policy.families.values() for device in family.devices}
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for build in builds:
        terms = Terms(policy, channel, policy.workflows[build.workflow])
        for (platform, family), job in build.families.items():
            is_device = family in devices and family not in policy.families
            if is_device or platform not in terms.workflow.platforms:
                continue
            if not found[family].get(platform):
                reading = terms.read_test_job(job) if job else None
                named = reading.whole.get("runner") if reading else None
                found[family][platform] = job and (named or "self-hosted")
    return {family: found[family] for family in _new(found, (), check_name)}


def _family_gaps(
    policy: Policy, channel: Channel, table: str, seen: dict[str, dict[str, str]]
) -> Iterator[Gap]:
    for name, runners in seen.items():
        own, known = f"families.{toml_key(name)}", policy.families.get(name)
        if known is None:
            verb = "test" if any(runners.values()) else "build"
            lines = [f"[{own}]", toml_line("runners", runners)]
            if any(policy.workflows[key].device_extra for key in channel.workflows):
                lines.append("devices = []  # List its chips.")
            if not all(runners.values()):
                lines.append(
                    "# Untested, it blocks: name a runner, or set bypass_tests_for_releases."
                )
            yield Gap(f"Runs {verb} {name}, which the policy lacks.", None, "\n".join(lines))
        elif new := {p: runner for p, runner in runners.items() if p not in known.runners}:
            finding = f"Runs hold {name} on {words.some(new)}, where the policy lacks it."
            yield Gap(finding, own, toml_line("runners", {**known.runners, **new}))
    yield from _leg_gaps(policy, seen)
    lists = (
        ("families", channel.families, list(seen)),
        ("test", channel.test, [name for name, runners in seen.items() if any(runners.values())]),
    )
    for key, listed, names in lists:
        if listed is not None and (lacking := [name for name in names if name not in listed]):
            finding = f"Runs hold {words.some(lacking)}, which the channel's {key} lacks."
            yield Gap(finding, table, toml_line(key, [*listed, *lacking]))


def _leg_gaps(policy: Policy, seen: dict[str, dict[str, str]]) -> Iterator[Gap]:
    """Suggest a `test_matrix` entry for tested families that have none, copying the first one."""
    for name, workflow in policy.workflows.items():
        matrix, added = workflow.test_matrix, list[LegTable]()
        for platform in workflow.platforms if matrix else ():
            tested = (family for family in seen if seen[family].get(platform))
            if lacking := [family for family in tested if not legs_of(matrix, platform, family)]:
                where = {PLATFORMS: [platform]} if workflow.platforms[1:] else {}
                added.append({**axes_of(matrix[0]), FAMILIES: lacking, **where})
        if added:
            families = words.some(family for table in added for family in table[FAMILIES])
            finding = f"The test_matrix of {name} gives {families} no leg."
            yield Gap(
                finding, f"workflows.{toml_key(name)}", toml_line("test_matrix", [*matrix, *added])
            )


def _new(values: Iterable[str], known: Sequence[str], check: Callable[[str], str]) -> list[str]:
    """List the values that are not in `known` and are valid in a policy."""
    found = []
    for value in sorted(set(values).difference(known), key=version_order):
        with suppress(BadInput):
            found.append(check(value))
    return found
