"""The `world` fixture: the real server, the sandbox GitHub and a store, for tests as stories."""

import asyncio
import functools
import os
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from dbos import DBOS

from bot.db.connection import Connections
from bot.index import records
from bot.sandbox.pipeline import Pipeline
from handlers.cli.demo.rig import open_rig
from tests.support.plain_queue import PlainEngine
from tests.support.policies import POLICY


class World:
    """A rig, with the steps that stories take. Each step waits until the server has settled."""

    def __init__(self, rig):
        self.rig = rig
        self.tolerates_failures = False
        """Otherwise work that is still failing at the end fails the test."""

    def __getattr__(self, name):
        return getattr(self.rig, name)

    @property
    def db(self):
        return self.context.db

    @property
    def source(self):
        return self.github.repositories["acme/pytorch"]

    async def start(self, policy=POLICY):
        self.push_policy(self.localise(policy))
        return await self.start_server()

    async def start_server(self):
        database = self.root / "wheelgate.sqlite"
        if self.environ["DATABASE_URL"] == f"sqlite:///{database}" and not database.exists():
            database.write_bytes(await asyncio.to_thread(_migrated_database))
        await self.rig.start()
        return self

    async def change_policy(self, policy):
        self.push_policy(self.localise(policy))
        await self.settle()

    async def new_ref(self, ref="release/2.14"):
        """Push a ref whose matrix is one run."""
        before = len(self.repo.runs)
        self.source.push(ref)
        await self.settle()
        [run] = self.repo.runs[before:]
        return await self.story(run)

    async def story(self, run):
        """Of a run that the server dispatched."""
        build = await self.db.builds.first(run_id=run.id)
        terms = build.terms(self.policy, build.day)
        return Story(self, run, [Pipeline.of(run, terms, self.clock, c) for c in build.cells])

    async def fan_out(self, channel="fanout", workflow="fanout", **run):
        """Someone else starts a run of every Python of a channel."""
        terms = self.terms(channel, workflow)
        started = self.repo.start_run(terms.workflow.file, **run)
        keys = [(python, ref) for ref in terms.channel.refs for python in terms.channel.python]
        cells = [
            Pipeline(started, terms, self.clock, *k, terms.expect(terms.cell(*k)).families)
            for k in keys
        ]
        await self.settle()
        return Story(self, started, cells)

    def released(self, channel="nightly"):
        """The names of the wheels in a release store."""
        return sorted(path.name for path in (self.stores / channel).rglob("*.whl"))

    def receipts(self, channel="nightly"):
        return records.receipts(self.policy.channels[channel].destination)

    async def pip_install(self, requirement, channel="nightly", python="3.12"):
        """The version of torch that real pip resolves from a release index."""
        index = self.policy.channels[channel].release_url
        return (await self.pip(index, requirement, platform="linux", python=python))["torch"]

    async def wheelgate(self, *arguments, **environ):
        """Run the real command beside the server. Returns its status and all that it printed."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "handlers.cli", *map(str, arguments)),
            env=os.environ | self.environ | environ,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode()


@dataclass
class Story:
    """One run."""

    world: World
    run: object
    cells: list

    @property
    def cell(self):
        [cell] = self.cells
        return cell

    @property
    def torch_version(self):
        return self.cells[0].version

    @property
    def checks(self):
        return [check for check in self.run.repo.checks if check.details_url == self.run.html_url]

    @property
    def check(self):
        return self.checks[-1]

    @property
    def summary(self):
        return self.check.output["summary"]

    async def build(self):
        """What the server keeps about it."""
        return await self.world.db.builds.first(run_id=self.run.id)

    async def finish(self, failing=()):
        for cell in self.cells:
            cell.play(failing)
        self.run.finish()
        await self.world.settle()

    async def press(self, label, user="acme"):
        self.check.press(label, user)
        await self.world.settle()


@functools.cache
def _migrated_database():
    """An empty SQLite database with every table. `rig.start()` alone starts without one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "migrated.sqlite")
        with closing(Connections(f"sqlite:///{path}")) as connections:
            asyncio.run(connections.migrate())
        DBOS.migrate(f"sqlite:///{path}")
        return path.read_bytes()


@pytest.fixture
async def idle_world(request, tmp_path, one_core, monkeypatch):
    """A world whose server is yet to be started, with `await idle_world.start(policy)`."""
    if request.config.getoption("plain_queue") and request.node.get_closest_marker("scenario"):
        monkeypatch.setattr("bot.work.engine.Engine", PlainEngine)
    async with open_rig(tmp_path) as rig:
        world = World(rig)
        yield world
        if hasattr(rig, "server") and rig.github.webhook_url and not world.tolerates_failures:
            assert await world.db.work.failing(at_least=1) == []


@pytest.fixture
async def world(idle_world):
    return await idle_world.start()
