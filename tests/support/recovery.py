"""Faults of the store and the database, and what each witness says of a release afterwards."""

import json
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass

from bot.errors import Refused, Unavailable
from bot.index.audit import audit
from bot.index.records import wheel_history
from bot.releases import holds, yanks
from bot.releases.model import Decision
from bot.store.directory import DirectoryStore
from bot.store.s3 import S3Store
from tests.released.calls import fetch
from tests.support.policies import POLICY

REPOSITORY = "acme/wheels"
ONE_STORE = POLICY.replace("/fanout/", "/nightly/")


class Outage:
    """Takes a channel's release store down, right after a chosen write. Staging stays up."""

    def __init__(self, monkeypatch, channel="nightly"):
        self.channel = channel
        self.is_on, self.written, self._last = False, [], None
        self._lock = threading.RLock()
        for kind in (DirectoryStore, S3Store):
            for name in ("stat", "read", "walk", "put", "swap", "copy"):
                monkeypatch.setattr(kind, name, self._guarded(name, getattr(kind, name)))

    def after(self, last):
        """`last` is the number of a write from now on, or a part of its key."""
        self.written, self._last = [], last

    def end(self):
        self.is_on, self._last = False, None

    def _guarded(self, name, real):
        def call(store, *arguments):
            if f"/{self.channel}/" not in store.url:
                return real(store, *arguments)
            with self._lock:
                if self.is_on:
                    raise Unavailable(f"Cannot reach {store.url}.")
                result = real(store, *arguments)
                if name in ("put", "swap", "copy"):
                    self.written.append(key := arguments[3 if name == "copy" else 0])
                    last = self._last
                    self.is_on = last in key if isinstance(last, str) else last == len(self.written)
                if self.is_on:
                    raise Unavailable(f"{store.url} did not answer.")
                return result

        return call


def decision(world, reason="Because."):
    return Decision(actor="maintainer", reason=reason, at=world.context.now())


async def hold(world, on=True, channel="nightly"):
    change = holds.hold if on else holds.resume
    result = await change(world.context, REPOSITORY, channel, decision(world))
    await world.settle()
    return result


async def yank(world, name, on=True):
    why = decision(world, "Wrong results.")
    result = await yanks.set_yanked(world.context, REPOSITORY, str(name), why, yanked=on)
    await world.settle()
    return result


async def states(world):
    return [promotion.state for promotion in await world.db.promotions.find()]


def _copy(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def back_up(world):
    _copy(world.root / "wheelgate.sqlite", world.root / "backup.sqlite")


async def restart(world, *, restored):
    """Start again on the backup, or else on an empty database."""
    await world.stop()
    for path in world.root.glob("wheelgate.sqlite*"):
        path.unlink()
    if restored:
        _copy(world.root / "backup.sqlite", world.root / "wheelgate.sqlite")
    await world.start_server()


async def shown(world, channel="nightly"):
    """A channel in /status.json."""
    document = json.loads((await fetch(world, "/status.json")).text)
    return document["repositories"][REPOSITORY]["channels"][channel]


@dataclass
class Witnesses:
    """Each says `released`, `publishing`, `yanked` or `unknown` of one run, as far as it can."""

    offered: bool
    why: str
    audit: list
    dashboard: str


async def witnesses(world, run):
    where = world.policy.channels["nightly"].destination
    try:
        offered = await world.pip_install("torch[device-gfx1151]") == run.torch_version
    except Refused:
        offered = False
    host = next(each.name for each in run.cell.manifest.files if each.name.startswith("torch-"))
    history, why = wheel_history(where, host), "unknown"
    for each in history.publications:
        why = "released" if each.finished else "publishing"
        why = "yanked" if history.yanks.standing(each.receipt.id) else why
    channel = await shown(world)
    listed = [channel["last_promotion"] or {}, *channel["waiting"]]
    state = next((each["state"] for each in listed if each.get("run_id") == run.run.id), "unknown")
    return Witnesses(offered, why, [each.code for each in audit(where)], state)
