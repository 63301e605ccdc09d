"""The HTTP error responses of the fake GitHub."""

from typing import TypeVar

T = TypeVar("T")


class Refusal(Exception):
    """An HTTP error response of the fake GitHub. Direct calls from tests can raise it too."""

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
