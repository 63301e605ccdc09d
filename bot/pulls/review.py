"""Pull request checks that need no build: review of a policy change, and readiness for review."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from bot.builds.checks import CheckId, CheckKind, write_check
from bot.builds.model import Build
from bot.builds.policies import REPOSITORIES, InForce
from bot.errors import BadInput
from bot.github import git, pulls, threads
from bot.github.errors import suppress_status
from bot.github.model import CheckView, Proposal
from bot.policy.load import DEFAULT_PATH
from bot.pulls import review_checks
from bot.pulls.known_failures import LegRecord, leg_records
from bot.pulls.readiness import check_rules
from bot.pulls.trial import Trial, try_policy
from bot.work.context import Context

RECENT_RUNS = 20
"""How many of the latest runs are searched for evidence, and for a known failure's tests."""


async def review_policy(
    context: Context, repository: str, proposals: Sequence[Proposal], current: InForce | None
) -> CheckView | None:
    """Make the check that reviews a pull request's policy change. None if nothing changed.

    Re-running this check, or the check `wheelgate`, repeats the review. While the default branch's
    policy is broken, `wheelgate` warns of that on each pull request.
    """
    candidates = (
        pull
        for pull in proposals
        if DEFAULT_PATH in pull.changes.paths or not pull.changes.complete
    )
    pull = next(candidates, None)
    config = context.config.repositories[repository]
    if pull is None or config.policy:
        return None
    github, base, old = await context.github(repository), pull.base, None
    with suppress_status(406, 422):  # GitHub declines a diff that is too large.
        base = await pulls.merge_base(github, pull) or base
    with suppress(BadInput):
        old = await git.read_file(github, DEFAULT_PATH, base)
    try:
        new = await git.read_file(github, DEFAULT_PATH, pull.sha)
        if new == old:
            return None
        policy, day = current.policy if current else None, context.today()
        builds = await context.db.builds.find(
            repository=repository, state="finished", limit=RECENT_RUNS
        )
        facts = _without_evidence(builds), await _records(context, repository)
        return await try_policy(Trial(config, policy, old, _require(new), day, *facts))
    except BadInput as error:
        return review_checks.invalid_check(error, merged=False, has_fallback=current is not None)


async def _records(context: Context, repository: str) -> list[LegRecord]:
    """Collect the test results of the latest runs, newest first, without pull requests' runs."""
    return [
        record
        for build in await context.db.builds.find(
            repository=repository, state="finished", commit=None, limit=RECENT_RUNS
        )
        if build.run_id and build.verdict and not build.fork
        for record in leg_records(build.run_id, build.verdict)
    ]


def _without_evidence(builds: Sequence[Build]) -> list[str]:
    """List the workflows that left no evidence in their latest run with a successful test job."""
    found: dict[str, bool] = {}
    for build in builds:
        cells = build.verdict.cells if build.verdict else ()
        legs = (leg for cell in cells for target in cell.targets for leg in target.legs)
        if green := [leg for leg in legs if leg.job and leg.job.succeeded]:
            found.setdefault(build.workflow, all(leg.tests is None for leg in green))
    return [workflow for workflow, silent in found.items() if silent]


async def report_broken_policy(context: Context, repository: str) -> None:
    """Put a failed check on the default branch's head commit if its policy file is invalid."""
    info = await context.db.notes.get(REPOSITORIES, repository)
    config = context.config.repositories[repository]
    if not (info and info.policy_error) or config.policy:
        return
    github = await context.github(repository)
    sha = await git.branch_head(github, info.default_branch)
    has_fallback = info.policy_sha256 is not None
    if sha and (has_fallback or await github.find(f"contents/{DEFAULT_PATH}", ref=sha)):
        try:
            text = _require(await git.read_file(github, DEFAULT_PATH, sha))
            await asyncio.to_thread(config.checked_policy, text, DEFAULT_PATH)
        except BadInput as error:
            view = review_checks.invalid_check(error, merged=True, has_fallback=has_fallback)
            await write_check(context, repository, sha, CheckId(CheckKind.BROKEN_POLICY), view)


def _require(text: str | None) -> str:
    if text is None:
        raise BadInput(f"This commit has no {DEFAULT_PATH}. Restore it.")
    return text


async def review_readiness(
    context: Context, repository: str, proposals: Sequence[Proposal], current: InForce | None
) -> None:
    rules = current.policy.readiness if current else None
    if rules is None or context.in_shadow(repository):
        return
    found = [(proposal, check_rules(rules, proposal)) for proposal in proposals]
    view = review_checks.readiness_check(rules, found)
    await write_check(context, repository, proposals[0].sha, CheckId(CheckKind.READINESS), view)
    github = await context.github(repository)
    for pull, results in found:
        wanted = not all(result.passed for result in results)
        present = rules.label.casefold() in map(str.casefold, pull.labels)
        if rules.label and pull.number is not None and wanted != present:
            await threads.set_label(github, pull.number, rules.label, on=wanted)
