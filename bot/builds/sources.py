"""Listing the refs of a channel's source repositories, which need not have the App."""

from bot.errors import BadInput
from bot.github import git
from bot.github.errors import GitHubRefused
from bot.policy.model import Channel, Policy, Source
from bot.policy.refs import fixed_prefix, named_refs, source_has, version_order
from bot.work.context import Context


async def heads_of(context: Context, repository: str, source: Source) -> dict[str, str]:
    """Map a source repository's refs to their commits. Unchanged responses cost no API quota."""
    github = await context.app.repository(source.repository, shadow=True, via=repository)
    found: dict[str, str] = {}
    try:
        for prefix in sorted(set(map(fixed_prefix, source.refs))):
            found |= await git.refs_starting(github, prefix)
    except GitHubRefused as error:
        raise BadInput(
            f"Cannot list the refs of {source.repository}. {error}. "
            "Check its name, and install the App there if it is private."
        ) from error
    return {ref: sha for ref, sha in found.items() if source_has(source, ref)}


def matrix_refs(policy: Policy, channel: Channel, found: set[str]) -> list[str]:
    """Return the refs that were found plus those that the policy names, in version order."""
    return sorted({*named_refs(policy, channel), *found}, key=version_order)
