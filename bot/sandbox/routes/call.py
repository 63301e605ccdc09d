"""Helpers for the fake GitHub's routes: registration, permissions, validation and pagination."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from aiohttp import web

from bot.sandbox.access import LEVELS, Caller, grants
from bot.sandbox.refusal import Refusal, found
from bot.sandbox.shapes.common import Json

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub
    from bot.sandbox.state.repository import FakeRepo

REPO = "/repos/{owner}/{repo}"


class Identified(Protocol):
    id: int


T = TypeVar("T")
WithId = TypeVar("WithId", bound=Identified)
Handler = Callable[["ApiCall"], object]


@dataclass
class Answer:
    """A route's response. For a plain 200, a route may return the JSON body instead."""

    body: object = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    need: str
    """What the caller needs: "jwt", "nothing", or a permission such as "checks:write"."""
    handler: Handler
    creates_content: bool

    @property
    def patterns(self) -> list[str]:
        """The route's aiohttp URL patterns, under both /repos/OWNER/NAME and /repositories/ID."""
        pattern = re.sub(r"\{(path|ref|basehead|name)\}", r"{\1:.*}", self.path)
        both = dict.fromkeys([pattern, pattern.replace(REPO, "/repositories/{repository_id}")])
        return [re.sub(r"\{((?!workflow)\w+_(?:id|number))\}", r"{\1:\\d+}", p) for p in both]


class Routes(list[Route]):
    def on(
        self, method: str, path: str, need: str, *, creates_content: bool = False
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Route(method, path, need, handler, creates_content))
            return handler

        return add


@dataclass
class ApiCall:
    github: GitHub
    request: web.Request
    caller: Caller
    json: Any

    def __post_init__(self) -> None:
        self.args = self.request.match_info
        self.query = self.request.query

    @property
    def body(self) -> Json:
        if not isinstance(self.json, dict | None):
            raise Refusal(422, "Invalid request.\n\nThe body is not an object.")
        return self.json or {}

    @property
    def repo(self) -> FakeRepo:
        repositories = self.github.repositories
        if "repository_id" in self.args:
            return self.pick(repositories.values(), "repository_id")
        return found(repositories.get(self._name) or self.github.redirects.get(self._name))

    @property
    def _name(self) -> str:
        return f"{self.args.get('owner')}/{self.args.get('repo')}".lower()

    def redirect(self) -> Answer | None:
        """Redirect a call that uses a repository's former name. Returns None for any other call."""
        if self._name not in self.github.redirects or self._name in self.github.repositories:
            return None
        if self.repo.private and self.caller.kind != "app" and not self.is_member:
            return None
        by_id = f"/repositories/{self.repo.id}"
        url = self.github.web_url + re.sub(
            "/repos/[^/]+/[^/?]+", by_id, self.request.raw_path, count=1
        )
        status = 301 if self.request.method == "GET" else 307
        return Answer({"message": "Moved Permanently", "url": url}, status, {"Location": url})

    def authorise(self, need: str) -> None:
        kind = self.caller.kind
        if need == "nothing":
            return
        if need == "jwt":
            if kind != "app":
                raise Refusal(401, "A JSON web token could not be decoded")
            return
        if kind == "app":
            raise Refusal(401, "Bad credentials")
        if self.repo.private and not self.is_member:
            raise Refusal(404, "Not Found")
        if self.repo.private or not need.endswith(":read"):
            self.require(need)

    @property
    def is_member(self) -> bool:
        caller, repo = self.caller, self.repo
        if caller.kind == "user":
            return caller.login.lower() in (repo.owner.lower(), *repo.collaborators)
        return repo.installed and caller.installation_id == repo.installation_id

    def require(self, need: str) -> None:
        """Refuse a caller who lacks this permission, even on a public repository."""
        caller = self.caller
        if caller.kind == "anonymous":
            raise Refusal(401, "Requires authentication")
        if caller.kind == "installation":
            if not (self.is_member and grants(caller.permissions, need)):
                raise Refusal(403, "Resource not accessible by integration")
        elif need == "checks:write":
            raise Refusal(403, "You must authenticate via a GitHub App.")
        elif LEVELS[self.repo.access(caller.login)[1]] < LEVELS[need.split(":")[1]]:
            raise Refusal(403, "Resource not accessible by personal access token")

    def pick(self, things: Iterable[WithId], argument: str) -> WithId:
        wanted = int(self.args[argument])
        return found(next((thing for thing in things if thing.id == wanted), None))

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return (int(text) if text.isdecimal() else 0) or default

    @property
    def page_size(self) -> int:
        size, most = min(self.number("per_page", 30), 100), self.github.faults.max_page_size
        if most is not None and size > most:
            raise Refusal(502, "Bad Gateway")
        return size

    def next_link(self, **query: str | int) -> dict[str, str]:
        """Build the `Link` header that points to the next page."""
        url = self.request.rel_url.update_query(query)
        return {"Link": f'<{self.github.web_url}{url}>; rel="next"'}

    def page(
        self,
        items: Sequence[T],
        shape: Callable[[T], object],
        key: str | None = None,
        *,
        most: int | None = None,
    ) -> Answer:
        """Return the requested page of `items`, as a list or under `key`.

        Items past the first `most` count towards `total_count`, but are on no page.
        """
        size, page, reachable = self.page_size, self.number("page", 1), items[:most]
        shown = [shape(item) for item in reachable[(page - 1) * size : page * size]]
        body = {"total_count": len(items), key: shown} if key else shown
        more = page * size < len(reachable)
        return Answer(body, headers=self.next_link(page=page + 1) if more else {})


def text(fields: Json, key: str, *, most: int | None = None, required: bool = True) -> str:
    """Return a string field of a request body. Answers 422 if missing, mistyped or too long."""
    if key not in fields and not required:
        return ""
    if key not in fields:
        raise Refusal(422, f'Invalid request.\n\n"{key}" wasn\'t supplied.')
    value = fields[key]
    if not isinstance(value, str):
        raise Refusal(422, f"Invalid request.\n\nFor '{key}', {value!r} is not a string.")
    if most is not None and len(value) > most:
        raise Refusal(422, f"Invalid request.\n\nOnly {most} characters are allowed in '{key}'.")
    return value


def choice(fields: Json, key: str, allowed: Sequence[str]) -> str:
    value = text(fields, key)
    if value not in allowed:
        raise Refusal(422, f"Invalid request.\n\n{value} is not a member of {list(allowed)}.")
    return value


def mapping(fields: Json, key: str) -> Json:
    value = fields.get(key, {})
    if not isinstance(value, dict):
        raise Refusal(422, f"Invalid request.\n\nFor '{key}', {value!r} is not an object.")
    return value


def array(fields: Json, key: str, kind: type[T], *, most: int | None = None) -> list[T]:
    value = fields.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        raise Refusal(422, f"Invalid request.\n\n'{key}' is not an array of the right kind.")
    if most is not None and len(value) > most:
        raise Refusal(422, f"Invalid request.\n\nNo more than {most} items are allowed in '{key}'.")
    return value
