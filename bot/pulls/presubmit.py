"""Reconciling a pull request's commit: starting and cancelling its builds, and writing checks."""

from collections.abc import Sequence

from bot.builds import policies
from bot.builds.checks import CheckId, CheckKind, checks_of, write_check, write_checks
from bot.builds.dispatch import cancel_build
from bot.builds.model import IN_FLIGHT, Build
from bot.builds.policies import InForce
from bot.builds.recovery.copies import with_copies
from bot.builds.start import Trigger, plan_builds, queue_runs
from bot.errors import BadInput, Refused, Unavailable
from bot.github import pulls
from bot.policy.model import Policy
from bot.policy.plan import Selection
from bot.pulls.commits import COMMITS, ProposedCommit, builds_of, read_commit, roll_up, with_needs
from bot.pulls.needs import pull_channels
from bot.pulls.pick_up import close_checks, restore_commit
from bot.pulls.review import review_policy, review_readiness
from bot.pulls.rollup import BuildWithTerms, Rollup
from bot.pulls.rollup_checks import family_check, rollup_check
from bot.work.context import Context
from bot.work.keys import CommitKey, PullsKey
from bot.work.queue import Messages, Wake

WITHDRAWN = "Its commit is no longer the head of an open pull request or merge group."


async def track_commit(context: Context, key: CommitKey, messages: Messages) -> None:
    repository, sha, notes = key.repository, key.sha, context.db.notes
    (await context.github(repository)).api.limits.require_room(str(key))
    known = await notes.get(COMMITS, repository, sha) or ProposedCommit()
    found = await restore_commit(context, repository, sha) if messages or not known.live else []
    # Builds are read before the pull requests, so that one started in between is not cancelled.
    builds = await builds_of(context, repository, sha)
    own = [build for build, _ in builds]
    commit = known.replace(pulls=known.pulls | {build.pull for build in own if build.pull})
    groups = {build.branch for build in own if build.branch.startswith(pulls.QUEUE)}
    told = [*messages, *({"queue": branch} for branch in groups - known.groups)]
    commit = await read_commit(context, repository, sha, commit, told)
    if builds and not (commit.pulls or commit.groups):
        # An observed run came before its pull request's event, or that was lost.
        await context.wake(Wake(PullsKey(repository)))
    if current := await policies.in_force(context, repository):
        commit = await with_needs(context, commit, current, builds)
    changed, review = bool(messages or commit.proposals != known.proposals), None
    if commit.live and (changed or commit.policy_fault is None):
        # This comes before the required check is written, which must never pass without it.
        review = await review_policy(context, repository, commit.proposals, current)
        fault = review.title if review and review.conclusion == "failure" else ""
        commit = commit.replace(policy_fault=fault)
    if not commit.live:
        unfinished = (build.id for build in own if not build.observed and _is_undecided(build))
        commit = commit.replace(withdrawn=commit.withdrawn.union(unfinished))
    if commit != known:
        await notes.put(COMMITS, repository, sha, commit)
    if not commit.live:
        await _cancel_builds(context, repository, sha, commit, own)
    try:
        if current and commit.policy_sha256:
            await _build_and_report(context, sha, commit, current, builds)
        elif not commit.live:
            await close_checks(context, repository, sha, found)
    finally:
        if review:
            await write_check(context, repository, sha, CheckId(CheckKind.POLICY), review)
        if commit.live and changed:
            await review_readiness(context, repository, commit.proposals, current)


async def _cancel_builds(
    context: Context, repository: str, sha: str, commit: ProposedCommit, builds: Sequence[Build]
) -> None:
    """Cancel the builds of a commit that is no longer a pull request's or merge group's head.

    An observed run's event can arrive before its pull request's. So such a run is cancelled only if
    GitHub lists no open pull request with this head.
    """
    abandoned, builds = False, [build for build in builds if not build.cancellation]
    if commit.proposals and any(build.observed for build in builds):
        still_open = await pulls.open_pulls(await context.github(repository))
        abandoned = all(pull.sha != sha for pull in still_open)
    for build in builds:
        if abandoned or not build.observed:
            await cancel_build(context, build, WITHDRAWN)


def _is_undecided(build: Build) -> bool:
    passed = build.verdict is not None and build.verdict.state == "passed"
    return build.state in ("queued", *IN_FLIGHT) and not passed


async def _build_and_report(
    context: Context,
    sha: str,
    commit: ProposedCommit,
    current: InForce,
    builds: Sequence[BuildWithTerms],
) -> None:
    repository = current.repository
    policy = await policies.stored(context.db, commit.policy_sha256)
    # A check that exists is still updated, even if the policy no longer asks for it.
    written = await checks_of(context, repository, sha)
    if not (pull_channels(policy) or CheckId(CheckKind.ROLLUP) in written):
        return
    rollup, outage = roll_up(sha, commit, policy, builds), None
    due = dict.fromkeys(part.channel for part in rollup.parts if commit.live and part.is_due)
    errors = {}
    for channel in due:
        try:
            await _queue_due_builds(context, commit, current, rollup, channel, builds)
        except (BadInput, Refused) as error:
            errors[channel] = str(error)
        except Unavailable as error:
            errors[channel], outage = f"{error} wheelgate keeps trying.", error
    if due:
        rollup = roll_up(sha, commit, policy, await builds_of(context, repository, sha))
    for channel, message in errors.items():
        rollup = rollup.unbuildable(channel, message)
    view = rollup_check(rollup, current.info.policy_error)
    views = {CheckId(CheckKind.ROLLUP): with_copies(view, [build for build, _ in builds])}
    for family in _families(rollup, policy, written):
        views[CheckId(CheckKind.FAMILY, family)] = family_check(rollup, family)
    in_flight = any(build.state == "running" for build, _ in builds)
    await write_checks(context, repository, sha, views, in_flight=in_flight)
    if outage:
        raise outage


def _families(rollup: Rollup, policy: Policy, written: Sequence[CheckId]) -> list[str]:
    """List the families that get their own check: the policy's, and any that already have one.

    A family that only a manifest names gets none, so that a fork cannot create checks.
    """
    begun = policy.has_families and any(part.build for part in rollup.parts)
    now = [name for name in rollup.families if begun and name in policy.families]
    before = [check.subject for check in written if check.kind == CheckKind.FAMILY]
    return list(dict.fromkeys(now + before))


async def _queue_due_builds(
    context: Context,
    commit: ProposedCommit,
    current: InForce,
    rollup: Rollup,
    channel: str,
    builds: Sequence[BuildWithTerms],
) -> None:
    due = {
        (part.workflow, tuple(planned.cell for planned in part.planned))
        for part in rollup.parts
        if part.channel == channel and part.is_due
    }
    own = next(proposal for proposal in commit.proposals if not proposal.fork)
    # A build that was withdrawn keeps its id, so its successor needs another.
    nonce = str(sum(build.channel == channel for build, _ in builds))
    trigger = Trigger("pull_request", head=own, nonce=nonce)
    request = Selection(refs=commit.refs[channel])
    planned = await plan_builds(context, current, channel, request, trigger)
    await queue_runs(context, [build for build in planned if (build.workflow, build.cells) in due])
