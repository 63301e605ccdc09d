"""The fake GitHub: one App, its repositories, and the HTTP server for their API."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Literal, Self

from aiohttp import web

from bot.sandbox import access, server
from bot.sandbox.faults import Faults
from bot.sandbox.limits import FakeLimits
from bot.sandbox.shapes.common import Json
from bot.sandbox.state.actions import FakeArtifact, FakeRun
from bot.sandbox.state.repository import FakeRepo
from bot.sandbox.webhooks import Webhooks

EVENT_PERMISSIONS = {
    "push": "contents",
    "create": "contents",
    "workflow_run": "actions",
    "workflow_job": "actions",
    "check_suite": "checks",
    "check_run": "checks",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "merge_group": "merge_queues",
    "issue_comment": "issues",
}


class GitHub:
    """A fake GitHub on localhost. Use it as `async with GitHub() as github`, in one event loop.

    `clock` returns epoch seconds and may be simulated. Set `prefix` to "/api/v3" to act as GitHub
    Enterprise Server. With `record`, request and response bodies are kept in `calls`.
    """

    url: str
    """The base URL of the REST API, including any path prefix such as /api/v3."""
    web_url: str
    blob_url: str
    """The separate origin from which artifacts are downloaded."""

    def __init__(
        self,
        clock: Callable[[], float] = time.time,
        *,
        prefix: str = "",
        record: bool = True,
    ) -> None:
        self.clock = clock
        self.prefix = prefix
        self.run_details: Literal["honoured", "ignored", "rejected"] = "honoured"
        """What a dispatch does with `return_run_details`. Enterprise Server does not honour it."""
        self.record = record
        self.app_id = 4242
        self.app_slug = "wheelgate"
        self.private_key = access.private_key()
        self.permissions = {
            "actions": "write",
            "checks": "write",
            "contents": "read",
            "issues": "write",
            "merge_queues": "read",
            "metadata": "read",
            "pull_requests": "write",
        }
        self.events = list(EVENT_PERMISSIONS)
        self.on_run: Callable[[FakeRun], object] | None = None
        """Called when a run is dispatched or re-run."""
        self.repositories: dict[str, FakeRepo] = {}
        self.redirects: dict[str, FakeRepo] = {}
        """Renamed repositories, by their former names."""
        self.installations: dict[str, int] = {}
        self.manifests: dict[str, tuple[Json, int]] = {}
        self.downloads: dict[str, tuple[FakeArtifact, int]] = {}
        self.calls: list[server.Exchange] = []
        self.tokens = access.Tokens(clock)
        self.limits = FakeLimits(clock)
        self.faults = Faults()
        self.webhook_secret = "sandbox-webhook-secret"
        self.webhook_url: str | Sequence[str] | None = None
        """The URL for webhooks, or several to use in turn. With None, every delivery fails."""
        self.webhooks = Webhooks(self)
        # GitHub's ids have outgrown 32 bits.
        self._ids = itertools.count(20_000_000_001)

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(
            server.application(self), access_log=None, shutdown_timeout=0.05
        )
        await self._runner.setup()
        for _ in range(2):
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.web_url, self.blob_url = (
            f"http://127.0.0.1:{port}" for _, port in self._runner.addresses
        )
        self.url = self.web_url + self.prefix
        self.webhooks.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()
        await self.webhooks.close()

    @property
    def bot_login(self) -> str:
        return f"{self.app_slug}[bot]"

    def now(self, at: float | None = None) -> int:
        """Return `at` or, by default, the current time, in whole epoch seconds."""
        return int(self.clock() if at is None else at)

    def next_id(self) -> int:
        return next(self._ids)

    def add_repository(self, full_name: str, *, installed: bool = True) -> FakeRepo:
        """Add a repository with one empty commit on its default branch. No webhook is sent."""
        return FakeRepo(self, full_name, installed)

    def user_token(self, login: str = "octocat") -> str:
        return self.tokens.issue(access.Caller("user", login), "ghp_")

    def subscribed(self, event: str) -> bool:
        if event in ("check_suite", "check_run") and self.permissions.get("checks") == "write":
            return True
        return event in self.events and EVENT_PERMISSIONS[event] in self.permissions

    async def delivered(self) -> None:
        """Wait until every queued webhook has been answered or has failed."""
        await self.webhooks.delivered()
