"""A world as the released commit left it: its database, its store and its GitHub."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

from pydantic import TypeAdapter

from bot.sandbox.clients import installed_versions, pip_install
from bot.sandbox.clock import Clock
from bot.sandbox.wheels import make_wheel
from bot.wheels.manifest import Manifest
from handlers.cli.demo.rig import open_rig
from tests.released import saved, saved_database, saved_evidence, saved_github, saved_store
from tests.support.world import World


class StoppedClock(Clock):
    """It moves only when it is put forward, so a slow machine sees the same times."""

    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def reserve_release_url():
    """Bind the port of the policy's `release_url`, so that it refuses connections.

    The port is fixed because records name their policy by the hash of its text.
    """
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    reserved.bind(("127.0.0.1", 28471))
    return reserved


@asynccontextmanager
async def open_old_world(files, root, minio, database_url=None, *, evidence=True):
    """Restore a world, with its server yet to be started.

    `database_url` names an empty database for the dump. Without it, the database is lost.
    With `evidence`, GitHub also offers evidence for each green test that left none.
    """
    async with open_rig(root, StoppedClock(files.read_json("github.json")["now"])) as rig:
        with reserve_release_url():
            world = OldWorld(files, rig, minio, database_url)
            if evidence:
                saved_evidence.offer(files, world.repo)
            yield world


class OldWorld(World):
    def __init__(self, files, rig, minio, database_url):
        super().__init__(rig)
        self.files, self.minio = files, minio
        self.addresses = {saved.GITHUB: rig.github.web_url, saved.MINIO: minio.endpoint}
        self.saved = json.loads(self._read("github.json"))
        self.configure(store=saved_store.STORE)
        self.push_policy(files.read_text("policy.toml"))
        # On PostgreSQL, the killed server's work is taken over only after a lease.
        self.environ["WHEELGATE_LEASE_SECONDS"] = "2"
        if database_url:
            self.environ["DATABASE_URL"] = database_url
            kind = database_url.partition(":")[0]
            saved_database.execute(database_url, self._read(f"{kind}.sql"))
        saved_store.restore(minio, json.loads(self._read("store.json")))
        saved_github.restore(rig.github, self.saved)

    def _read(self, name):
        return saved.replace_all(self.files.read_text(name), self.addresses)

    async def upgrade(self):
        """Start today's server, and let it catch up for ten minutes."""
        self.environ["WHEELGATE_DASHBOARD_TOKEN"] = "dummy"
        await self.rig.start()
        self.cancelled_at_start = [run for run in self.repo.runs if run.conclusion == "cancelled"]
        await self.skip(600)

    def run(self, name):
        """One of the story's runs."""
        [run] = [run for run in self.repo.runs if run.id == self.saved["runs"][name]]
        return run

    async def story(self, run):
        """Tests that are yet to run install what the run staged before the upgrade."""
        story = await super().story(run)
        if staged := saved_evidence.manifests_of(self.files).get(run.id):
            story.cell.manifest = TypeAdapter(Manifest).validate_python(staged)
        return story

    def issue(self, name):
        """One of the story's issues or pull requests."""
        return self.repo.issues[self.saved["issues"][name]]

    def is_old(self, thing):
        """Whether GitHub had a run, check or comment before the upgrade."""
        return thing.id < self.saved["last_id"]

    def receipts_of(self, run, channel):
        keys = saved_store.keys(self.minio, f"{channel}/_wheelgate/receipts/{run.id}-")
        return [json.loads(saved_store.read(self.minio, key)) for key in keys]

    def offer(self, channel, project, version):
        """Put a wheel into a release index, as another pipeline would."""
        wheel = make_wheel(self.root / "offered", project, version)
        link = f'<a href="{wheel.name}">{wheel.name}</a>'
        for key, body in {wheel.name: wheel.read_bytes(), "": link, "index.html": link}.items():
            place = {"Bucket": saved_store.BUCKET, "Key": f"{channel}/{project}/{key}"}
            self.minio.client.put_object(**place, Body=body, ContentType="text/html")

    async def pip_install(self, requirement, channel="nightly", python="3.12"):
        index = f"{self.minio.endpoint}/{saved_store.BUCKET}/{channel}/"
        report = await asyncio.to_thread(
            pip_install, index, [requirement], platform="linux", python=python
        )
        return installed_versions(report)["torch"]
