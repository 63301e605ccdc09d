"""An issue that the App keeps. It is known by a marker in its body."""

from bot.github.errors import GitHubRefused
from bot.github.repository import Repository
from bot.github.threads import is_marked


async def find_issue(repository: Repository, login: str, marker: str) -> int | None:
    issues = await repository.list("issues", creator=login, state="all")
    ours = (
        each for each in issues if "pull_request" not in each and is_marked(each, login, marker)
    )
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
