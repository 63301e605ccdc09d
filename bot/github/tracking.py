"""An issue that the App keeps, and its comments there. Each is known by a marker in its body."""

from typing import Any

from bot.github.errors import GitHubRefused
from bot.github.repository import Repository


def _is_ours(item: Any, login: str, marker: str) -> bool:
    return (item["user"] or {}).get("login") == login and (item["body"] or "").startswith(marker)


async def find_issue(repository: Repository, login: str, marker: str) -> int | None:
    issues = await repository.list("issues", creator=login, state="all")
    ours = (each for each in issues if "pull_request" not in each and _is_ours(each, login, marker))
    return max((each["number"] for each in ours), default=None)


async def open_issue(repository: Repository, title: str, body: str) -> int:
    return int((await repository.post("issues", {"title": title, "body": body}))["number"])


async def change_issue(repository: Repository, number: int, **fields: str) -> bool:
    """False if the issue was deleted."""
    try:
        await repository.patch(f"issues/{number}", fields)
    except GitHubRefused as error:
        if error.status in (404, 410):
            return False
        raise
    return True


async def has_comment(repository: Repository, number: int, login: str, marker: str) -> bool:
    comments = await repository.list(f"issues/{number}/comments")
    return any(_is_ours(each, login, marker) for each in comments)


async def comment(repository: Repository, number: int, body: str) -> None:
    await repository.post(f"issues/{number}/comments", {"body": body})
