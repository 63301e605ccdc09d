"""Whose runs may be released. This comes on top of the gate, never in its place."""

from collections.abc import Iterable

from bot.builds.model import Build
from bot.gate.facts import PULL_EVENTS, EndingKind, Run, RunFacts
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.plan import excluded_families
from bot.policy.refs import channel_has


def never_promoted(build: Build, run: Run, terms: Terms) -> str | None:
    """Why nobody can promote this run, if that is so."""
    if not terms.channel.release:
        return f"Channel {build.channel} has no release store."
    if build.commit or run.event in PULL_EVENTS:
        return "A run for a pull request or merge group is never promoted."
    if build.fork or run.head_repository != build.repository:
        return "A run of a fork's code is never promoted."
    if build.request.custom and build.request.partial:
        return (
            "A run that a command gave only some of the cells that ship together is never promoted."
        )
    if build.request.custom:
        return "A run that a command gave other families, variables or Pythons is never promoted."
    return None


def needs_approval(
    build: Build, run: Run, terms: Terms, cells: Iterable[CellVerdict], *, on_default_branch: bool
) -> str | None:
    """Why a maintainer must promote this run, if it does not ship by itself."""
    channel = terms.channel
    if not on_default_branch:
        return f"The run is on '{run.head_branch}', not on the default branch."
    if build.observed:
        if run.event not in channel.observe:
            return f"The channel does not observe {run.event} runs."
        trusted = run.actor.lower() in (actor.lower() for actor in channel.trusted_actors)
        if run.event not in ("schedule", "push") and not trusted:
            return f"The run was started by {run.actor}, who is not in trusted_actors."
    for each in cells:
        if not channel_has(terms.policy, channel, each.ref):
            return f"'{each.ref}' is not one of the channel's refs."
        if each.python not in channel.python:
            return f"Python {each.python} is not one of the channel's."
        if each.axes.keys() != channel.matrix.keys():
            return f"{each.label} does not have the axes of the channel's matrix."
        if odd := [f"{k}={v}" for k, v in each.axes.items() if v not in channel.matrix[k]]:
            return f"{odd[0]} is not in the channel's matrix."
        excluded = excluded_families(terms.policy, each.cell)
        if family := next((t.family for t in each.targets if t.family in excluded), None):
            return f"The build of {each.label} holds {family}, which the policy excludes."
    return None


def stopped_by_a_person(facts: RunFacts) -> str | None:
    """Why a maintainer must promote a build, if a person cancelled its run on GitHub."""
    endings = (job.ending for job in facts.jobs if job.run_attempt == facts.attempt)
    if any(each and each.kind == EndingKind.PERSON and not each.by_app for each in endings):
        return "Someone cancelled the run."
    return None
