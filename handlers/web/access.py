"""Decides who may see which repository, from the database and without calling GitHub."""

import hmac
from dataclasses import dataclass, replace
from datetime import date
from typing import TypeVar

from aiohttp import BasicAuth, web

from bot.builds import policies
from bot.builds.adopt import unclaimed_runs
from bot.builds.policies import RepositoryInfo
from bot.builds.streams import UnclaimedRun
from bot.errors import BadInput
from bot.policy.model import Channel, Policy
from bot.status.board import Board
from bot.status.boards import read_board
from bot.work.context import Context
from bot.work.keys import ServedKey, SourceKey, parse_key
from bot.work.names import Renamed
from bot.work.queue import PARKED_AFTER, FailingWork, StuckWork
from handlers.web.state import CONTEXT
from handlers.work import FLOWS

W = TypeVar("W", FailingWork, StuckWork)

CHALLENGE = {"WWW-Authenticate": 'Basic realm="wheelgate", charset="UTF-8"'}


@dataclass(frozen=True)
class RepositoryView:
    """A repository's policy and notices, as the dashboard and /status.json show them."""

    name: str
    info: RepositoryInfo | None
    policy: Policy | None
    shadow: bool
    policy_error: str | None
    renamed: Renamed | None
    unclaimed: list[UnclaimedRun]

    @property
    def channels(self) -> dict[str, Channel]:
        return self.policy.channels if self.policy else {}


@dataclass(frozen=True)
class Viewer:
    """The sender of an HTTP request, with the repositories that they may see."""

    context: Context
    has_token: bool
    repositories: dict[str, RepositoryInfo | None]

    async def repository(self, name: str) -> RepositoryView:
        info = self.repositories[name]
        sha256, error = (info.policy_sha256, info.policy_error) if info else (None, None)
        try:
            policy = await policies.stored(self.context.db, sha256) if sha256 else None
        except BadInput as fault:
            policy, error = None, str(fault)
        shadow, known = self.context.in_shadow(name), await self.context.names.known(name)
        renamed = Renamed(name, known.renamed_to) if known and known.renamed_to else None
        unclaimed = await unclaimed_runs(self.context.db, name)
        return RepositoryView(name, info, policy, shadow, error, renamed, unclaimed)

    async def boards(self, shown: RepositoryView, until: date | None = None) -> list[Board]:
        """Read the status of each channel of a repository."""
        if (policy := shown.policy) is None:
            return []
        return [
            await read_board(self.context, shown.name, c, policy, until) for c in policy.channels
        ]

    async def parked(self) -> list[FailingWork]:
        return self._visible(await self.context.db.work.failing())

    async def stuck(self) -> list[StuckWork]:
        """List the queued work that is slow or failing, but has not failed enough to be parked."""
        stuck = await self.context.db.work.stuck()
        return self._visible([work for work in stuck if work.failures < PARKED_AFTER])

    def _visible(self, work: list[W]) -> list[W]:
        """Hide the work of private repositories, and all error texts, from a viewer with no token.

        Error texts may quote secrets.
        """
        if self.has_token:
            return work
        return [replace(item, error="") for item in work if self._is_public(item.key)]

    def _is_public(self, name: str) -> bool:
        key = parse_key(name, FLOWS)
        if isinstance(key, ServedKey):
            return key.repository in self.repositories
        sees_all = len(self.repositories) == len(self.context.config.repositories)
        return sees_all and key is not None and not isinstance(key, SourceKey)


def has_token(request: web.Request) -> bool:
    """True if the request has the dashboard token, as a bearer token or a Basic auth password."""
    token = request.app[CONTEXT].settings.dashboard_token
    header = request.headers.get("Authorization", "")
    if token is None:
        return False
    scheme, _, given = header.partition(" ")
    is_bearer = scheme.lower() == "bearer"
    try:
        given = given.strip() if is_bearer else BasicAuth.decode(header, "utf-8").password
    except ValueError:
        return False
    return hmac.compare_digest(given.encode(errors="replace"), token.encode(errors="replace"))


def is_signed_out(request: web.Request) -> bool:
    """True if a dashboard token is configured and the request lacks it.

    The answer does not depend on any repository, so it cannot reveal a private one.
    """
    return request.app[CONTEXT].settings.dashboard_token is not None and not has_token(request)


def has_wrong_token(request: web.Request) -> bool:
    return "Authorization" in request.headers and is_signed_out(request)


async def viewer_of(request: web.Request) -> Viewer:
    """Work out which repositories the sender of a request may see.

    A wrong bearer token gets a 401. A wrong password gets the public repositories only.
    """
    if has_wrong_token(request) and request.headers["Authorization"].lower().startswith("bearer"):
        raise web.HTTPUnauthorized(text="The token is wrong.\n", headers=CHALLENGE)
    context, trusted = request.app[CONTEXT], has_token(request)
    repositories = {}
    for name in context.config.repositories:
        info = await context.db.notes.get(policies.REPOSITORIES, name)
        known = await context.names.known(name)
        # After a rename, `info` is no longer refreshed, so `known` says if it is private.
        latest = known if known and known.renamed_to else info
        if trusted or (latest and not latest.private):
            repositories[name] = info
    return Viewer(context, trusted, repositories)
