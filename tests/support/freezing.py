"""A world on MinIO, and a replica that freezes amid a release store's turn."""

import asyncio
import threading
from contextlib import suppress

from bot.index.fence import Stale
from bot.store.s3 import S3Store
from bot.store.urls import open_store
from bot.work.keys import ReleaseKey
from handlers.work import FLOWS

PUBLISH = """
[[channels.stable.follow_ups]]
name = "publish"
file = "publish.yml"
per = "promotion"
inputs = { id = "{id}", receipt = "{receipt}" }
"""


def on_minio(world, bucket):
    """Make a world that is yet to be started keep its stores in a bucket."""
    world.configure(store=bucket.store)
    world.repo.add_workflow("publish.yml", ["id", "receipt"], run_name="Publish ${{ inputs.id }}")
    world.localise = lambda policy: policy.replace("s3://wheels/", bucket.store).replace(
        "https://wheels.example.com/", bucket.url
    )
    return world


def wheels(world, channel="nightly"):
    keys = open_store(world.policy.channels[channel].destination.home).walk("")
    return sorted(key.rpartition("/")[2] for key in keys if key.endswith(".whl"))


def uploads_to_pypi(world):
    return [run.inputs["receipt"] for run in world.repo.runs if run.workflow.file == "publish.yml"]


class Freezer:
    """Stops a turn just before a write. Later turns are those of the replica that takes over."""

    def __init__(self, monkeypatch):
        self._before, self._store, self._writes, self._turn = None, None, 0, None
        self._frozen, self._woken = threading.Event(), threading.Event()
        self.takes_over = True
        self._flow = FLOWS[ReleaseKey]
        monkeypatch.setitem(FLOWS, ReleaseKey, self._take_turn)
        for name in ("put", "swap", "copy", "delete"):
            monkeypatch.setattr(S3Store, name, self._guarded(name, getattr(S3Store, name)))

    def before(self, write, store):
        """`write` is the number of a write to the store from now on, or a part of "METHOD KEY"."""
        self._before, self._store = write, store

    @property
    def is_frozen(self):
        return self._turn is not None

    async def wake(self):
        self._woken.set()
        with suppress(Stale):
            await self._turn

    def _guarded(self, name, real):
        def write(store, *arguments):
            said = f"{name} {arguments[3 if name == 'copy' else 0]}"
            if (before := self._before) and store.url == self._store and "/doctor/" not in said:
                self._writes += 1
                due = before in said if isinstance(before, str) else self._writes >= before
                if due or self._frozen.is_set():
                    self._frozen.set()
                    self._woken.wait(600)
            return real(store, *arguments)

        return write

    async def _take_turn(self, context, key, messages):
        if self.is_frozen and not self.takes_over:
            return None
        if not (self._before and key.store == self._store):
            return await self._flow(context, key, messages)
        turn = asyncio.create_task(self._flow(context, key, messages))
        while not (turn.done() or self._frozen.is_set()):
            await asyncio.sleep(0.01)
        if turn.done():
            return turn.result()
        await asyncio.sleep(0.5)  # Its other threads reach their next write.
        self._before, self._turn = None, turn
        return None
