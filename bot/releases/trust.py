"""The rules for which runs may be released and which need approval, apart from test results."""

import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import canonicalize_name
from packaging.version import Version

from bot.builds.model import Build
from bot.builds.streams import unclaimed
from bot.gate.facts import PULL_EVENTS, EndingKind, Run, RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.model import Channel
from bot.policy.plan import excluded_families
from bot.policy.refs import channel_has
from bot.stars import matches
from bot.wheels.metadata import parse_name


def never_promoted(build: Build, run: Run, terms: Terms) -> str | None:
    """Return why this run can never be promoted, or None if it can."""
    if not terms.channel.release:
        return f"Channel {build.channel} has no release store."
    if build.released:
        return f"This run builds nothing. It tests a release for channel {build.channel}."
    if fault := unreviewed(run, build.repository, pull=bool(build.commit), fork=build.fork):
        return fault
    if build.observed and terms.channel.run_name and (other := unclaimed(terms.policy, run)):
        return f"The run is of no channel. {other.reason}"
    if build.observed and not matches(terms.channel.run_name or "*", run.title):
        return f"The run's title does not fit the run_name of channel {build.channel}."
    if build.request.custom and build.request.partial:
        return (
            "A run that a command gave only some of the cells that ship together is never promoted."
        )
    if build.request.custom:
        return "A run that a command gave other families, variables or Pythons is never promoted."
    return None


def unreviewed(run: Run, repository: str, *, pull: bool = False, fork: bool = False) -> str | None:
    """Return a refusal if a run built a pull request's or a fork's code, or else None.

    Pass `pull` and `fork` for a dispatched run, whose own event and repository do not show that.
    """
    if pull or run.event in PULL_EVENTS:
        return "A run for a pull request or merge group is never promoted."
    if fork or run.head_repository != repository:
        return "A run of a fork's code is never promoted."
    return None


def needs_approval(
    build: Build, run: Run, terms: Terms, cells: Iterable[CellVerdict], *, on_default_branch: bool
) -> str | None:
    """Return why a run needs a maintainer's approval, or None if it may ship automatically.

    For the run of a tag, the caller must also check `tag_fault`.
    """
    channel = terms.channel
    tag = build.tag(terms.policy, channel)
    if not (on_default_branch or tag):
        return f"The run is on '{run.head_branch}', not on the default branch."
    if build.observed:
        if run.event not in channel.observe:
            return f"The channel does not observe {run.event} runs."
        trusted = run.actor.lower() in (actor.lower() for actor in channel.trusted_actors)
        unasked = ("schedule", "push", *(("create", "release") if tag else ()))
        if run.event not in unasked and not trusted:
            return f"The run was started by {run.actor}, who is not in trusted_actors."
    for cell in cells:
        if not channel_has(terms.policy, channel, cell.ref):
            return f"'{cell.ref}' is not one of the channel's refs."
        if cell.python not in channel.python:
            return f"Python {cell.python} is not one of the channel's."
        if cell.axes.keys() != channel.matrix.keys():
            return f"{cell.label} does not have the axes of the channel's matrix."
        if odd := [f"{k}={v}" for k, v in cell.axes.items() if v not in channel.matrix[k]]:
            return f"{odd[0]} is not in the channel's matrix."
        excluded = excluded_families(terms.policy, cell.cell)
        if family := next((t.family for t in cell.targets if t.family in excluded), None):
            return f"The build of {cell.label} holds {family}, which the policy excludes."
    return None


def tag_fault(
    tag: str,
    tagged: str,
    planned: str | None,
    cells: Sequence[CellVerdict],
    channel: Channel,
    *,
    merged: bool,
) -> str | None:
    """Return why a tag's build needs approval, such as a moved or unmerged tag, or None.

    `tagged` is the commit that the tag points to now, and `planned` is the commit that was to be
    built.
    """
    reported = (manifest.commit or "" for cell in cells for manifest in cell.manifests)
    commits = [planned or tagged, *(c for c in reported if re.fullmatch("[0-9a-f]{7,}", c))]
    if other := next((commit for commit in commits if not tagged.startswith(commit)), None):
        return f"The run built commit {other[:7]}, and tag '{tag}' is at {tagged[:7]}."
    if other := next((cell.ref for cell in cells if cell.ref != tag), None):
        return f"The run of tag '{tag}' built '{other}' too."
    branches = " or a branch of tag_branches" if channel.tag_branches else ""
    return None if merged else f"The commit of tag '{tag}' is not on the default branch{branches}."


def stopped_by_a_person(facts: RunFacts) -> str | None:
    """Return why approval is needed if a person cancelled the run on GitHub, or else None."""
    endings = (job.ending for job in facts.jobs if job.run_attempt == facts.attempt)
    if any(ending and ending.kind == EndingKind.PERSON and not ending.by_app for ending in endings):
        return "Someone cancelled the run."
    return None


def split_version(cells: Sequence[CellVerdict], terms: Terms) -> str | None:
    """Return why approval is needed if one ref's platforms or Pythons built different versions.

    Local parts such as `+cu128` may differ, and so may the versions for two values of an axis.
    """
    first: dict[tuple[object, ...], tuple[Version, str]] = {}
    for cell in cells:
        for project, version in _versions(cell, terms.workflow.packages[:1]):
            key = project, cell.ref, cell.cell.axes
            other, label = first.setdefault(key, (version, cell.label))
            if other != version and label != cell.label:
                return (
                    f"The run built {project} {other} in {label}, and {version} in {cell.label}, "
                    "so neither version is whole. Give every cell one version, and build again."
                )
    return None


def _versions(cell: CellVerdict, packages: Sequence[str]) -> Iterator[tuple[str, Version]]:
    wanted = set(map(canonicalize_name, packages))
    for file in (file for manifest in cell.manifests for file in manifest.testable):
        if (name := parse_name(file.name)) and (name.project in wanted or not wanted):
            yield name.project, Version(name.version.public)
