"""GitHub's error answers."""

from typing import TypeVar

T = TypeVar("T")


class Refusal(Exception):
    """An HTTP error from GitHub. Tests that change the sandbox's state directly can get it too."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
        self.body = {
            "message": message,
            "documentation_url": "https://docs.github.com/rest",
            "status": str(status),
        }


def found(thing: T | None) -> T:
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing
