"""Tracks the pull requests and merge groups at a commit, and the channels that it must pass."""

from collections.abc import Sequence
from contextlib import suppress

from bot.builds import policies
from bot.builds.policies import InForce
from bot.builds.sources import heads_of, matrix_refs
from bot.db.notes import Kind
from bot.errors import BadInput
from bot.github import pulls
from bot.github.model import Proposal
from bot.model import Model
from bot.policy.model import Channel, Policy
from bot.pulls.heads import KnownGroup
from bot.pulls.needs import pull_channels, why_not_needed
from bot.pulls.rollup import BuildWithTerms, RequiredRun, Rollup, required_runs
from bot.work.context import Context
from bot.work.queue import Messages


class ProposedCommit(Model):
    """The stored state of a commit that is, or was, the head of a pull request or merge group."""

    schema_version: int = 1
    pulls: frozenset[int] = frozenset()
    groups: frozenset[str] = frozenset()
    proposals: tuple[Proposal, ...] = ()
    """The open pull requests and merge groups at this commit, or the last ones if none is left."""
    live: bool = False
    """True while the commit is the head of an open pull request or merge group."""
    needed: frozenset[str] = frozenset()
    """The names of the channels whose runs must pass for this commit."""
    refs: dict[str, tuple[str, ...]] = {}
    """The refs to build for each required channel, cached for the policy in `policy_sha256`."""
    policy_sha256: str = ""
    withdrawn: frozenset[str] = frozenset()
    """The ids of builds cancelled when the commit stopped being a head. They may be restarted."""
    policy_fault: str | None = None
    """The title of the commit's failed policy check. Empty if none failed, None until reviewed."""


COMMITS = Kind("commit", ProposedCommit, keep_days=120)


async def builds_of(context: Context, repository: str, sha: str) -> list[BuildWithTerms]:
    builds = await context.db.builds.find(repository=repository, commit=sha)
    return [(build, await policies.frozen_terms(context.db, build)) for build in builds]


async def read_commit(
    context: Context, repository: str, sha: str, known: ProposedCommit, messages: Messages
) -> ProposedCommit:
    """Refresh a commit's pull requests and merge groups from GitHub.

    A pull request's changed files are fetched again only if `messages` has an event or its base
    changed.
    """
    github = await context.github(repository)
    numbers = known.pulls | {message["pull"] for message in messages if "pull" in message}
    groups = known.groups | {message["queue"] for message in messages if "queue" in message}
    found = [await pulls.get_pull(github, number) for number in sorted(numbers)]
    found += [await pulls.get_group(github, branch) for branch in sorted(groups)]
    listed = {(pull.number, pull.base): pull.changes for pull in known.proposals}
    live = []
    for proposal in (pull for pull in found if pull and pull.open and pull.sha == sha):
        if proposal.number is None and proposal.branch not in known.groups:
            group = KnownGroup(repository=repository, branch=proposal.branch, sha=sha)
            await context.db.records(KnownGroup).put(group)
        # Once a group is merged, it no longer differs from its base.
        stale = messages and proposal.number is not None
        changes = None if stale else listed.get((proposal.number, proposal.base))
        changes = changes or await pulls.changes(github, proposal)
        live.append(proposal.replace(changes=changes, updated_at=None))
    return known.replace(
        pulls=numbers, groups=groups, proposals=tuple(live) or known.proposals, live=bool(live)
    )


async def with_needs(
    context: Context, commit: ProposedCommit, current: InForce, builds: Sequence[BuildWithTerms]
) -> ProposedCommit:
    """Return the commit's state with the channels that it must pass, and their refs.

    A channel that already has a build stays required, so removing a label cannot hide a failure.
    """
    if not commit.live:
        return commit
    channels = pull_channels(current.policy)
    begun = commit.needed & {build.channel for build, _ in builds}
    needed = [
        name
        for name, channel in channels.items()
        if name in begun or any(why_not_needed(channel, pull) is None for pull in commit.proposals)
    ]
    listed = commit.refs if commit.policy_sha256 == current.sha256 else {}
    refs = {name: listed.get(name, ()) for name in needed}
    for name in (name for name in needed if not refs[name]):
        # A source that cannot be listed leaves no refs, and that blocks the commit.
        with suppress(BadInput):
            refs[name] = await refs_of(context, current, channels[name])
    return commit.replace(needed=frozenset(needed), refs=refs, policy_sha256=current.sha256)


def roll_up(
    sha: str, commit: ProposedCommit, policy: Policy, builds: Sequence[BuildWithTerms]
) -> Rollup:
    valid = [pair for pair in builds if not (commit.live and pair[0].id in commit.withdrawn)]
    parts: list[RequiredRun] = []
    skipped = {}
    for name, channel in pull_channels(policy).items():
        if name in commit.needed:
            parts += required_runs(policy, name, commit.refs[name], commit.proposals, valid)
        else:
            skipped[name] = why_not_needed(channel, commit.proposals[0]) or ""
    counted = {(part.channel, part.workflow, part.build.cells) for part in parts if part.build}
    extras = (
        (build, terms)
        for build, terms in valid
        if build.request.custom or (build.channel, build.workflow, build.cells) not in counted
        if not (build.observed and build.channel in commit.needed)
    )
    ended = "This commit is no longer the head of an open pull request or merge group."
    return Rollup(
        sha,
        tuple(parts),
        skipped,
        tuple(extras),
        ended=None if commit.live else ended,
        policy_fault=commit.policy_fault,
    )


async def refs_of(context: Context, current: InForce, channel: Channel) -> tuple[str, ...]:
    """List the refs that a channel builds. A channel with no `on` has only the refs it names."""
    found: set[str] = set()
    for source in (current.policy.sources[name] for name in channel.sources if channel.on):
        found |= (await heads_of(context, current.repository, source)).keys()
    return tuple(matrix_refs(current.policy, channel, found))
