"""The checks that need no build: a change to the policy, and readiness for review."""

from collections.abc import Sequence
from contextlib import suppress

from bot.errors import BadInput
from bot.flows.checks import write_check
from bot.flows.context import Context
from bot.flows.policies import STANDINGS, InForce
from bot.flows.trial import try_policy
from bot.gate.proposal import Proposal
from bot.gate.readiness import findings
from bot.github import git, pulls, threads
from bot.policy.load import DEFAULT_PATH
from bot.report import review


async def review_policy(
    context: Context, repository: str, proposals: Sequence[Proposal], current: InForce | None
) -> None:
    """The change is measured from the merge base, so that a branch which is behind shows none."""
    suspects = (p for p in proposals if DEFAULT_PATH in p.changes.paths or not p.changes.complete)
    pull = next((each for each in suspects if each.number is not None), None)
    config = context.config.repositories[repository]
    if pull is None or config.policy:
        return
    github = await context.github(repository)
    base, old = await pulls.merge_base(github, pull), None
    with suppress(BadInput):
        old = await git.read_file(github, DEFAULT_PATH, base)
    try:
        new = await git.read_file(github, DEFAULT_PATH, pull.sha)
        if new == old:
            return
        view = await try_policy(config, current.policy if current else None, old, _present(new))
    except BadInput as error:
        view = review.invalid_check(error, merged=False, has_fallback=current is not None)
    await write_check(context, repository, pull.sha, review.POLICY_ID, view)


async def report_broken_policy(context: Context, repository: str) -> None:
    """Fail a check on the default branch's head for as long as its policy cannot be used."""
    standing = await context.db.notes.get(STANDINGS, repository)
    config = context.config.repositories[repository]
    if not (standing and standing.policy_error) or config.policy:
        return
    github = await context.github(repository)
    sha = await git.branch_head(github, standing.default_branch)
    has_fallback = standing.policy_sha256 is not None
    if sha and (has_fallback or await github.find(f"contents/{DEFAULT_PATH}", ref=sha)):
        try:
            text = _present(await git.read_file(github, DEFAULT_PATH, sha))
            config.checked_policy(text, DEFAULT_PATH)
        except BadInput as error:
            view = review.invalid_check(error, merged=True, has_fallback=has_fallback)
            await write_check(context, repository, sha, review.BROKEN_ID, view)


def _present(text: str | None) -> str:
    if text is None:
        raise BadInput(f"This commit has no {DEFAULT_PATH}. Restore it.")
    return text


async def review_readiness(
    context: Context, repository: str, proposals: Sequence[Proposal], current: InForce | None
) -> None:
    rules = current.policy.readiness if current else None
    if rules is None or context.in_shadow(repository):
        return
    found = [(proposal, findings(rules, proposal)) for proposal in proposals]
    view = review.readiness_check(rules, found)
    await write_check(context, repository, proposals[0].sha, review.READINESS_ID, view)
    github = await context.github(repository)
    for pull, results in found:
        wanted = not all(each.passed for each in results)
        present = rules.label.casefold() in map(str.casefold, pull.labels)
        if rules.label and pull.number is not None and wanted != present:
            await threads.set_label(github, pull.number, rules.label, on=wanted)
