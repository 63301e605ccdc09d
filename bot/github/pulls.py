"""Reading pull requests and merge groups, and the files that they change."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bot.errors import Unavailable
from bot.github import git
from bot.github.errors import suppress_status
from bot.github.model import Changes, Proposal
from bot.github.repository import Repository

QUEUE = "gh-readonly-queue/"
MAX_FILES = 3000
MAX_COMPARED_FILES = 300

_GROUP = re.compile(rf"{QUEUE}(.+)/pr-(\d{{1,12}})-[0-9a-f]+")


def _parse(repository: Repository, data: Mapping[str, Any]) -> Proposal:
    home = (data["head"]["repo"] or {}).get("full_name", "").lower()
    return Proposal(
        number=data["number"],
        sha=data["head"]["sha"],
        repository=home,
        branch=data["head"]["ref"],
        base=data["base"]["ref"],
        fork=home != repository.name,
        open=data["state"] == "open",
        labels=tuple(label["name"] for label in data["labels"]),
        author=(data["user"] or {}).get("login", ""),
        title=data["title"],
        body=data["body"] or "",
        updated_at=data["updated_at"],
        changed_files=data.get("changed_files"),
    )


async def get_pull(repository: Repository, number: int) -> Proposal | None:
    found = await repository.find(f"pulls/{number}")
    return _parse(repository, found) if found else None


async def open_pulls(repository: Repository) -> list[Proposal]:
    return [_parse(repository, pull) for pull in await repository.list("pulls", state="open")]


async def get_group(repository: Repository, branch: str) -> Proposal | None:
    """Fetch the merge group on a merge queue branch, with the labels of its pull request."""
    named, sha = _GROUP.fullmatch(branch), await git.branch_head(repository, branch)
    if named is None or sha is None:
        return None
    pull = await get_pull(repository, int(named[2]))
    return Proposal(
        number=None,
        sha=sha,
        repository=repository.name,
        branch=branch,
        base=named[1],
        labels=pull.labels if pull else (),
    )


async def queued_groups(repository: Repository) -> dict[str, str]:
    """Map the branch of each merge group in the merge queue to its head commit's SHA."""
    heads = await git.refs_starting(repository, QUEUE.rstrip("/"), kinds=("heads",))
    return {branch: sha for branch, sha in heads.items() if _GROUP.fullmatch(branch)}


async def changes(repository: Repository, proposal: Proposal) -> Changes:
    """List the files that a pull request or merge group changes.

    If GitHub refuses to produce the diff, the result is empty and marked incomplete.
    """
    with suppress_status(404, 406, 422):
        return await _listed(repository, proposal)
    return Changes(complete=False)


async def _listed(repository: Repository, proposal: Proposal) -> Changes:
    """Fetch the changed files. Raises Unavailable if the pull request moved in the meantime."""
    if proposal.number is None:
        files = (await repository.get(f"compare/{proposal.base}...{proposal.sha}")).get("files")
        return _changes(files or [], files is not None and len(files) < MAX_COMPARED_FILES)
    files = await repository.list(f"pulls/{proposal.number}/files")
    after = await get_pull(repository, proposal.number)
    if after is None or (after.sha, after.base) != (proposal.sha, proposal.base):
        raise Unavailable(f"Pull request {proposal.number} moved while its files were being read.")
    return _changes(files, len(files) == after.changed_files and len(files) < MAX_FILES)


def _changes(files: Sequence[Mapping[str, Any]], complete: bool) -> Changes:
    removed = [file["filename"] for file in files if file["status"] == "removed"]
    removed += [file["previous_filename"] for file in files if file["status"] == "renamed"]
    written = [file["filename"] for file in files if file["status"] != "removed"]
    return Changes(written=tuple(written), removed=tuple(removed), complete=complete)


async def merge_base(repository: Repository, proposal: Proposal) -> str | None:
    found = await repository.find(f"compare/{proposal.base}...{proposal.sha}", per_page=1)
    return str(found["merge_base_commit"]["sha"]) if found else None
