"""The person in the chaos test, who yanks amid publishing and restores an old backup."""

import asyncio
import os
import random
import re
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing, nullcontext

from bot.policy.load import DEFAULT_PATH
from tests.support.servers import ROOT

YANKED_SHARE = 0.15
MARGIN_SECONDS = 5
"""A promotion that had made its last check before a hold may still write its draft."""


async def command(environ, *arguments, lock=None):
    """Run the real command until it gets through. Returns its status and what all tries printed."""
    output = ""
    for _ in range(30):
        async with lock or nullcontext():
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "handlers.cli", *arguments),
                env=os.environ | environ,
                cwd=ROOT,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            output += (await process.communicate())[0].decode()
        if process.returncode != 3:
            break
        await asyncio.sleep(1)
    return process.returncode, output


class Maintainer:
    def __init__(self, rig, nights, environ, postgres, seed):
        self._rig, self._nights, self._environ, self._postgres = rig, nights, environ, postgres
        self._dice, self._database = random.Random(seed), asyncio.Lock()
        self._drafts, self._countdown, self._held = set(), {}, {}
        self._chosen = set()  # From the choice to its resume, since one resume ends every hold.
        self._restored, self._backed_up = asyncio.Event(), False
        self._kept_hold = None
        self.tasks, self.counts = [], Counter()
        self._policy = rig.root / "policy.toml"
        self._policy.write_bytes(rig.repo.head("main").files[DEFAULT_PATH])

    async def on_write(self, path, body):
        """The server waits for its answer meanwhile, so a yank lands between two of its writes."""
        await self._nights.on_write(path, body)
        channel = path.split("/")[2]
        if (found := re.search(r"/drafts/((\d+)-\w+)\.json$", path)) and path not in self._drafts:
            self._drafts.add(path)
            if time.monotonic() > self._held.get(channel, float("inf")) + MARGIN_SECONDS:
                self._nights.violations.append(f"{found[1]} began while {channel} was on hold")
            if self._is_chosen(channel):
                self._chosen.add(channel)
                self._nights.doomed.add(int(found[2]))
                self._countdown[channel] = found[1], self._dice.randint(0, 28)
        if channel in self._countdown:
            receipt_id, left = self._countdown.pop(channel)
            if left and "/receipts/" not in path:
                self._countdown[channel] = receipt_id, left - 1
            else:
                self.tasks.append(task := asyncio.create_task(self._yank(channel, receipt_id)))
                await asyncio.shield(task)

    def _is_chosen(self, channel):
        """Only where pip has an earlier build to fall back to."""
        first = not self._nights.doomed or (self._backed_up and not self._kept_hold)
        chosen = first or self._dice.random() < YANKED_SHARE
        return channel not in self._chosen and chosen and self._nights.has_release(channel)

    async def _yank(self, channel, receipt_id):
        store_alone = ["--policy", self._policy] if self._dice.random() < 0.5 else []
        await self._command("yank", receipt_id, "--reason=Chaos.", *store_alone)
        self._nights.yanked.add(int(receipt_id.partition("-")[0]))
        self._held[channel] = time.monotonic()
        self.counts["yanks amid publishing"] += 1
        self.tasks.append(asyncio.create_task(self._resume(channel)))

    async def _resume(self, channel):
        """The first hold after the backup must outlast its restore."""
        if self._backed_up and not self._kept_hold:
            self._kept_hold = channel
            self.counts["holds across a restore"] += not self._restored.is_set()
            await self._restored.wait()
            await asyncio.sleep(2 * MARGIN_SECONDS)
        del self._held[channel]
        if "is resumed" not in (output := await self._command("resume", channel)):
            self._nights.violations.append(f"the hold on {channel} was lost: {output}")
        self._chosen.remove(channel)

    async def _command(self, *arguments):
        status, output = await command(self._environ, *arguments, lock=self._database)
        if status:
            self._nights.violations.append(f"{arguments} failed: {output}")
        return output

    async def back_up(self):
        await self._transfer(restore=False)
        self._backed_up = True

    async def restore(self, servers):
        """As docs/operating.md says: stop every server, put the backup in place, and start."""
        async with self._database:
            for server in servers:
                server.kill()
            await self._transfer(restore=True)
            for server in servers:
                server.start()
        self.counts["restores"] += 1
        self._restored.set()

    async def _transfer(self, *, restore):
        backup, url = self._rig.root / "backup", self._environ["DATABASE_URL"]
        if self._postgres:
            copy = self._postgres.restore if restore else self._postgres.back_up
            await asyncio.to_thread(copy, url, backup)
            return
        paths = [url.removeprefix("sqlite:///"), backup]
        source, target = reversed(paths) if restore else paths
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
