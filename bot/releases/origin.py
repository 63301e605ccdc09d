"""Asking GitHub whether a run's commit, or its tag's, is on a branch that the channel trusts."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.gate.facts import Run
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.github import git
from bot.github.repository import Repository
from bot.policy.model import Channel
from bot.policy.refs import fixed_prefix, named_refs, source_of, version_order
from bot.releases import trust
from bot.stars import matches, matches_any
from bot.work.context import Context

MAX_BRANCHES = 30
"""How many branches of `tag_branches` are searched, highest version first. Each costs a call."""


class _Tag(NamedTuple):
    commit: str | None
    """The commit that the tag points to. None if there is no such tag."""
    merged: bool = False
    """True if the tag's commit is on a trusted branch, or the ref is itself a trusted branch."""
    is_branch: bool = False


class Origin:
    """Checks where one run's code comes from. GitHub's answers are cached."""

    def __init__(self, context: Context, build: Build, run: Run, current: InForce) -> None:
        self._context, self._build, self._run, self._current = context, build, run, current
        self._on_default: bool | None = None
        self._tags: dict[tuple[object, ...], _Tag] = {}

    async def why_untrusted(
        self, cells: Sequence[CellVerdict], policies: Sequence[Terms]
    ) -> str | None:
        """Return why any of the `policies` requires approval for these cells, or None."""
        build, run, on_default = self._build, self._run, await self._is_on_default_branch()
        for terms in policies:
            why = trust.needs_approval(build, run, terms, cells, on_default_branch=on_default)
            if why := why or await self._why_not_as_tag(terms, cells):
                return why
        return None

    async def _is_on_default_branch(self) -> bool:
        if self._on_default is None:
            run, branch = self._run, self._current.info.default_branch
            github = await self._context.github(self._build.repository)
            self._on_default = run.head_branch == branch and (
                run.event == "schedule" or await git.is_on_branch(github, run.head_sha, branch)
            )
        return self._on_default

    async def _why_not_as_tag(self, terms: Terms, cells: Sequence[CellVerdict]) -> str | None:
        """With `ship_tags`, return why a cell's ref is untrusted, whatever started the run."""
        if not terms.channel.ship_tags:
            return None
        if not self._on_default and (own := self._build.tag(terms.policy, terms.channel)):
            return await self._fault_of(own, terms, cells, started_run=True)
        for ref in dict.fromkeys(cell.ref for cell in cells):
            if why := await self._fault_of(ref, terms, [c for c in cells if c.ref == ref]):
                return why
        return None

    async def _fault_of(
        self, ref: str, terms: Terms, cells: Sequence[CellVerdict], *, started_run: bool = False
    ) -> str | None:
        build, policy, channel = self._build, terms.policy, terms.channel
        if not (source := source_of(policy, channel, ref)):
            return None
        if (key := (source.repository, ref, channel.tag_branches)) not in self._tags:
            app = self._context.app
            github = await app.repository(source.repository, shadow=True, via=build.repository)
            self._tags[key] = await _read_tag(github, channel, ref)
        tag = self._tags[key]
        if tag.commit:
            planned = self._run.head_sha if started_run else build.request.source_sha
            return trust.tag_fault(ref, tag.commit, planned, cells, channel, merged=tag.merged)
        if started_run or not tag.is_branch:
            return f"{source.repository} has no tag '{ref}'."
        # Otherwise a branch that is named like a tag would get round the rule for tags.
        if tag.merged or ref in named_refs(policy, channel):
            return None
        return f"'{ref}' is no tag, but a branch that the channel does not name in tag_branches."


async def _read_tag(github: Repository, channel: Channel, ref: str) -> _Tag:
    if commit := await git.tag_commit(github, ref):
        return _Tag(commit, merged=await _is_on_a_branch(github, channel, commit))
    if not await git.branch_head(github, ref):
        return _Tag(None)
    named = matches_any(channel.tag_branches, ref)
    return _Tag(None, named or ref == (await github.get(""))["default_branch"], is_branch=True)


async def _is_on_a_branch(github: Repository, channel: Channel, sha: str) -> bool:
    if await git.is_on_branch(github, sha, (await github.get(""))["default_branch"]):
        return True
    heads: dict[str, str] = {}
    for pattern in channel.tag_branches:
        found = await git.refs_starting(github, fixed_prefix(pattern), kinds=("heads",))
        heads |= {name: head for name, head in found.items() if matches(pattern, name)}
    newest = sorted(heads, key=lambda name: (heads[name] == sha, version_order(name)), reverse=True)
    for name in newest[:MAX_BRANCHES]:
        if await git.is_ancestor(github, sha, heads[name]):
            return True
    return False
