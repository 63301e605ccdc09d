"""Reading a repository's refs, commits and files."""

from base64 import b64decode
from collections.abc import Sequence

from bot.errors import BadInput
from bot.files import MIB, decode
from bot.github.repository import Repository


async def branch_head(repository: Repository, branch: str) -> str | None:
    found = await repository.find(f"git/ref/heads/{branch}")
    return str(found["object"]["sha"]) if found else None


async def resolve(repository: Repository, ref: str) -> str | None:
    """Return the commit SHA of the branch named `ref` or, if there is none, of the tag."""
    return await branch_head(repository, ref) or await tag_commit(repository, ref)


async def tag_commit(repository: Repository, ref: str) -> str | None:
    tag = await repository.find(f"git/ref/tags/{ref}")
    if tag and tag["object"]["type"] != "commit":
        return str((await repository.get(f"commits/tags/{ref}"))["sha"])
    return str(tag["object"]["sha"]) if tag else None


async def refs_starting(
    repository: Repository, prefix: str, kinds: Sequence[str] = ("tags", "heads")
) -> dict[str, str]:
    """Map each branch or tag that starts with `prefix` to its SHA. Branches override tags."""
    return {
        item["ref"].removeprefix(f"refs/{kind}/"): item["object"]["sha"]
        for kind in kinds
        for item in await repository.get(f"git/matching-refs/{kind}/{prefix}")
    }


async def is_on_branch(repository: Repository, sha: str, branch: str) -> bool:
    """Tell if a branch contains a commit.

    A run's `head_branch` does not prove this, since it may be a tag with the same name.
    """
    head = await branch_head(repository, branch)
    return head is not None and await is_ancestor(repository, sha, head)


async def is_ancestor(repository: Repository, sha: str, head: str) -> bool:
    if head == sha:
        return True
    comparison = await repository.find(f"compare/{sha}...{head}", per_page=1)
    return bool(comparison and comparison["status"] == "ahead")


async def read_file(repository: Repository, path: str, ref: str | None = None) -> str | None:
    """Read a text file at `ref`, or on the default branch. Returns None if it does not exist."""
    found = await repository.find(f"contents/{path}", **({"ref": ref} if ref else {}))
    if found is None:
        return None
    if not isinstance(found, dict) or found["type"] != "file" or found["size"] > MIB:
        raise BadInput(f"{path} must be a file of at most 1 MiB.")
    return decode(b64decode(found["content"]), path)
