"""The setup for demos and tests: the real server, a fake GitHub and stores in a local folder."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import web

from bot.errors import Unavailable
from bot.gate.terms import Terms
from bot.policy.load import DEFAULT_PATH, load_policy
from bot.policy.model import Policy
from bot.sandbox import FakeRun, GitHub
from bot.sandbox.clients import installed_versions, pip_install
from bot.sandbox.clock import Clock
from bot.sandbox.pipeline import Pipeline
from bot.settings import Settings
from bot.work.context import Context
from handlers.web.server import Server, running

REPOSITORY = "acme/wheels"

Say = Callable[[str], object]
"""A function that prints one line of the demo's narration."""


class Rig:
    """A wheelgate server, a fake GitHub and local stores, wired together."""

    policy: Policy
    server: Server

    def __init__(self, root: Path, github: GitHub, clock: Clock, index_url: str) -> None:
        self.root, self.github, self.clock = root, github, clock
        self.stores = root / "stores"
        self.stores.mkdir(exist_ok=True)
        self.index_url = index_url
        """The URL at which the `stores` folder is served."""
        self.repo = github.add_repository(REPOSITORY)
        self.environ = {
            "WHEELGATE_CONFIG": str(root / "server.toml"),
            "WHEELGATE_APP_ID": str(github.app_id),
            "WHEELGATE_PRIVATE_KEY": github.private_key,
            "WHEELGATE_WEBHOOK_SECRET": github.webhook_secret,
            "WHEELGATE_GITHUB_URL": github.url,
            "DATABASE_URL": f"sqlite:///{root / 'wheelgate.sqlite'}",
            "HOST": "127.0.0.1",
            "PORT": "0",
        }
        self.configure()
        self._running = AsyncExitStack()

    @property
    def context(self) -> Context:
        return self.server.context

    def configure(self, *, store: str | None = None, shadow: bool = False) -> None:
        """Write the server's config file. A change takes effect when the server next starts."""
        (self.root / "server.toml").write_text(
            f'[repositories."{REPOSITORY}"]\n'
            f'stores = ["{store or self.stores.as_uri()}"]\n'
            f"shadow = {str(shadow).lower()}\n"
        )

    def localise(self, policy: str) -> str:
        """Point the S3 and HTTP URLs in a policy's text at the local stores and web server."""
        policy = re.sub(r"s3://[^/\"']+", lambda _: self.stores.as_uri(), policy)
        return re.sub(r"https?://[^/\"']+/", self.index_url, policy)

    def push_policy(self, text: str) -> None:
        """Put a policy on the default branch, with the workflows and sources that it names."""
        self.policy = load_policy(text)
        for workflow in self.policy.workflows.values():
            inputs = (workflow.inputs or {}) | workflow.fork_inputs
            shown = [
                f"${{{{ inputs.{name} }}}}" for name, value in inputs.items() if "{id}" in value
            ]
            self.repo.add_workflow(workflow.file, list(inputs), run_name=" ".join(shown) or None)
        for source in self.policy.sources.values():
            if source.repository.lower() not in self.github.repositories:
                self.github.add_repository(source.repository)
        self.repo.push(files={DEFAULT_PATH: text})

    async def start(self) -> None:
        server = running(Settings(self.environ), self.clock)
        self.server = await self._running.enter_async_context(server)
        self.github.webhook_url = f"{self.server.url}/webhook"
        await self.settle()

    async def stop(self) -> None:
        self.github.webhook_url = None
        await self._running.aclose()

    async def settle(self, patience: float = 120) -> None:
        """Wait until every webhook is delivered and all work that is due is done."""
        work, deadline = self.context.db.work, time.monotonic() + patience
        await self.github.delivered()
        # Work that becomes due after this call is queued by the server's own timer.
        await work.wake_due()
        while True:
            sent = len(self.github.webhooks.log)
            await self.github.delivered()
            busy = await work.busy()
            if not busy and sent == len(self.github.webhooks.log):
                return
            if time.monotonic() > deadline:
                raise Unavailable(f"The server is still working on {', '.join(busy)}.")
            await asyncio.sleep(0.02)

    async def skip(self, seconds: float) -> None:
        """Advance the fake clock, and wait for the work that becomes due."""
        await self.settle()
        self.clock.advance(seconds)
        await self.settle()

    def terms(self, channel: str, workflow: str) -> Terms:
        return Terms(self.policy, self.policy.channels[channel], self.policy.workflows[workflow])

    async def pipeline(self, run: FakeRun) -> Pipeline:
        """Return a `Pipeline` that simulates the jobs of a run that the server dispatched."""
        build = await self.context.db.builds.first(run_id=run.id)
        terms = build and build.terms(self.policy, build.day)
        if not build or not terms:
            raise LookupError(f"run {run.id} was not dispatched under this policy")
        [cell] = build.cells
        return Pipeline(run, terms, self.clock, cell.python, cell.ref, terms.expect(cell).families)

    async def pip(
        self,
        index_url: str,
        requirement: str,
        *,
        platform: str,
        python: str,
        target: Path | None = None,
    ) -> dict[str, str]:
        """Resolve a requirement with pip, or install it in `target`. Return versions by project."""
        report = await self.context.blocking(
            pip_install, index_url, [requirement], target, platform=platform, python=python
        )
        return installed_versions(report)


@asynccontextmanager
async def open_rig(
    root: Path, clock: Clock | None = None, *, record: bool = True, prefix: str = ""
) -> AsyncIterator[Rig]:
    """Start the fake GitHub and a web server for the stores, and yield a `Rig` that uses them.

    The wheelgate server is not running until the caller awaits `rig.start()`.
    """
    clock = clock or Clock()
    async with (
        GitHub(clock, record=record, prefix=prefix) as github,
        _static(root / "stores") as index_url,
    ):
        rig = Rig(root, github, clock, index_url)
        try:
            yield rig
        finally:
            await rig.stop()


@asynccontextmanager
async def _static(folder: Path) -> AsyncIterator[str]:
    """Serve a folder over HTTP on 127.0.0.1, with `index.html` for directories. Yield its URL."""

    async def serve(request: web.Request) -> web.StreamResponse:
        path = (folder / request.match_info["path"]).resolve()
        path = path / "index.html" if path.is_dir() else path
        if not (path.is_relative_to(folder.resolve()) and path.is_file()):
            raise web.HTTPNotFound
        return web.FileResponse(path)

    app = web.Application()
    app.router.add_get("/{path:.*}", serve)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()
