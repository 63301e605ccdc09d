"""Authenticates as the GitHub App, and keeps an API client for each of its installations."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import aiohttp
import jwt
from cachetools import TTLCache
from jwt.algorithms import RSAAlgorithm

from bot.clock import ForwardClock
from bot.errors import BadInput, Unavailable, WheelgateError
from bot.github.client import Client, RenameCheck, answer_cache
from bot.github.errors import GitHubRefused, Unanswered, suppress_status
from bot.github.repository import Repository

TOKEN_SECONDS = 50 * 60


@lru_cache(maxsize=1)
def _parsed(private_key: str) -> Any:
    """Parse the App's private key. Cached, since parsing is fifty times slower than signing."""
    return RSAAlgorithm(RSAAlgorithm.SHA256).prepare_key(private_key)


class App:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        base_url: str,
        app_id: str,
        private_key: str,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.id = app_id
        self._session, self._base_url, self._clock = session, base_url, clock
        self._private_key = private_key
        self._sign(time.time())  # A bad key fails at the start, not at the first call.
        self._answers = answer_cache()
        self._clients: dict[int, Client] = {}
        self._installations = TTLCache[str, int | None](10_000, 3600, timer=ForwardClock(clock))
        self._login: str | None = None
        self.api = Client(session, base_url, self._bearer, clock=clock, cache=self._answers)
        """The client for calls as the App itself, not as an installation."""
        self._anonymous = Client(session, base_url, clock=clock)
        self.check_rename: RenameCheck | None = None

    def _sign(self, now: float) -> str:
        """Make the App's JWT, backdated and valid for under ten minutes, as GitHub requires."""
        claims = {"iat": int(now) - 60, "exp": int(now) + 9 * 60, "iss": self.id}
        try:
            return jwt.encode(claims, _parsed(self._private_key), algorithm="RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise BadInput("The App's private key is not an RSA private key in PEM form.") from None

    async def _bearer(self, _refused: bool) -> str:
        return f"Bearer {self._sign(time.time() + self.api.skew)}"

    async def login(self) -> str:
        """Return the App's login, such as `wheelgate[bot]`, which is the actor of its runs."""
        if self._login is None:
            self._login = f"{(await self.api.getitem('/app'))['slug']}[bot]"
        return self._login

    async def repository(self, name: str, *, shadow: bool, via: str | None = None) -> Repository:
        """Return a repository's API client.

        If the App is not installed there, the client uses the token for the repository `via`.
        """
        installation = await self._installation(name)
        if installation is None and via is not None:
            installation = await self._installation(via)
        if installation is None:
            self._installations.pop(via or name, None)
            raise GitHubRefused(404, f"The App is not installed on {via or name}. Install it.")
        if installation not in self._clients:
            token = _Token(self.api, installation, self._clock, self._installations.clear)
            self._clients[installation] = Client(
                self._session,
                self._base_url,
                token.header,
                clock=self._clock,
                cache=self._answers,
                installation=installation,
                check_rename=self.check_rename,
            )
        return Repository(self._clients[installation], name, shadow=shadow)

    async def about(self, name: str) -> Any:
        """Fetch a repository's details, anonymously if it moved to an owner that lacks the App."""
        with suppress_status(404):
            return await (await self.repository(name, shadow=True)).get()
        self._installations.pop(name, None)
        if await self._installation(name) is None:
            with suppress(WheelgateError):
                public = await self._anonymous.getitem(f"/repos/{name}")
                if public["full_name"].lower() != name:
                    return public
        return await (await self.repository(name, shadow=True)).get()

    async def _installation(self, name: str) -> int | None:
        if name not in self._installations:
            found: Any = {"id": None}
            with suppress_status(404):
                found = await self.api.getitem(f"/repos/{name}/installation")
            self._installations[name] = found["id"]
        return self._installations.get(name)


class _Token:
    """An App installation's access token. It lasts an hour, and is renewed before then."""

    def __init__(
        self,
        app: Client,
        installation: int,
        clock: Callable[[], float],
        on_gone: Callable[[], None],
    ) -> None:
        self._app, self._clock, self._on_gone = app, ForwardClock(clock), on_gone
        self._url = f"/app/installations/{installation}/access_tokens"
        self._token, self._until = "", 0.0
        self._lock = asyncio.Lock()

    async def header(self, refused: bool) -> str:
        async with self._lock:
            if refused or self._clock() > self._until:
                try:
                    self._token = (await self._app.post(self._url, data={}))["token"]
                except Unanswered as error:
                    # The call that needed the token was never sent.
                    raise Unavailable(str(error)) from error
                except GitHubRefused as error:
                    if error.status != 404:
                        raise
                    # The caller would take this 404 to mean that its run or file is gone.
                    self._on_gone()
                    raise Unavailable("The App was uninstalled. Install it again.") from error
                self._until = self._clock() + TOKEN_SECONDS
            return f"token {self._token}"
