"""Issues, comments, reactions and labels, and users' roles in a repository."""

from datetime import datetime
from typing import Any, Literal, get_args

from bot.github.errors import suppress_status
from bot.github.repository import Repository
from bot.policy.pulls import Role
from bot.words import stamp

CommentKind = Literal["comment", "review", "review_comment"]
"""Where a comment was posted: conversation, review body or diff. Each kind has its own ids."""
_REACTIONS_UNDER = {"comment": "issues", "review_comment": "pulls"}


async def role_of(repository: Repository, login: str) -> Role | None:
    """Fetch a user's role in the repository. A custom role counts as its base role."""
    found = await repository.find(f"collaborators/{login}/permission") or {}
    base, name = found.get("permission"), found.get("role_name")
    role = name if (base, name) in (("write", "maintain"), ("read", "triage")) else base
    return role if role in get_args(Role) else None


async def comment(repository: Repository, number: int, body: str) -> None:
    await repository.post(f"issues/{number}/comments", {"body": body})


def is_marked(item: Any, login: str, marker: str) -> bool:
    """Whether an issue or a comment is by `login`, and starts with the marker."""
    return (item["user"] or {}).get("login") == login and (item["body"] or "").startswith(marker)


async def has_comment(
    repository: Repository, number: int, login: str, marker: str, since: datetime | None = None
) -> bool:
    query = {"since": stamp(since)} if since else {}
    comments = await repository.list(f"issues/{number}/comments", **query)
    return any(is_marked(item, login, marker) for item in comments)


async def react(repository: Repository, kind: CommentKind, comment_id: int, content: str) -> None:
    """Add a reaction to a comment. Safe to repeat, since GitHub ignores duplicates.

    Does nothing for a review's body, which the REST API cannot react to.
    """
    if area := _REACTIONS_UNDER.get(kind):
        await repository.post(f"{area}/comments/{comment_id}/reactions", {"content": content})


async def set_label(repository: Repository, number: int, label: str, *, on: bool) -> None:
    if on:
        await repository.post(f"issues/{number}/labels", {"labels": [label]})
        return
    with suppress_status(404):
        await repository.delete(f"issues/{number}/labels/{label}")


async def find_issue(repository: Repository, login: str, marker: str) -> int | None:
    issues = await repository.list("issues", creator=login, state="all")
    ours = (item for item in issues if is_marked(item, login, marker))
    return max((item["number"] for item in ours if "pull_request" not in item), default=None)


async def open_issue(repository: Repository, title: str, body: str) -> int:
    return int((await repository.post("issues", {"title": title, "body": body}))["number"])


async def change_issue(repository: Repository, number: int, **fields: str) -> bool:
    """Update an issue. Returns False if the issue was deleted."""
    with suppress_status(404, 410):
        await repository.patch(f"issues/{number}", fields)
        return True
    return False
