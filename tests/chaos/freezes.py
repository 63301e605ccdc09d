"""Two real replicas, of which one is stopped with SIGSTOP amid its writes and woken later.

Each round aims at retention, an onward promotion or a known-good update. While the replica is
frozen, the other one is given a reason to decide otherwise.
"""

import asyncio
import random
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from bot.db.database import Database
from bot.errors import Refused
from bot.index import records
from bot.index.audit import audit
from bot.index.ledger import read_yanks
from bot.index.pages import Pages
from bot.known_good.audit import audit as audit_known_good
from bot.known_good.site import Site
from bot.sandbox.clients import pip_install
from bot.sandbox.pipeline import Pipeline
from bot.store.urls import open_store
from handlers.cli.demo.rig import open_rig
from tests.chaos.maintainer import command
from tests.chaos.s3_proxy import faulty_s3
from tests.chaos.storm import SPEED, Outcome, faults_of_servers, server_settings
from tests.scenarios.test_retention import DAY, keeping, with_kernels
from tests.support.freezing import PUBLISH, on_minio, uploads_to_pypi
from tests.support.known_good import with_known_good
from tests.support.onward import STABLE
from tests.support.policies import adding
from tests.support.servers import ServerProcess, SharedClock, until

FAULT_RATE = 0.02
PATIENCE = 240
POLICY = keeping(with_known_good(policy=adding("channels.stable", "soak_hours = 0", STABLE)), 1)
ENDED = ("released", "yanked", "refused", "conflict", "waiting", "discarded", "held")


class Frost:
    """Stops the replica that makes a chosen write."""

    def __init__(self, dice):
        self._dice, self._prefix, self._left = dice, None, 0
        self._thawed, self.frozen, self.uploads = asyncio.Event(), None, 0

    def aim(self, prefix, among):
        self._prefix, self._left = prefix, self._dice.randint(1, among)
        self._thawed.clear()

    async def on_request(self, server, request):
        self.uploads += request.method == "POST" and "uploads" in request.query
        is_write = request.method not in ("GET", "HEAD")
        # A deletion names its keys in its body.
        place = self._prefix and (self._prefix in request.path or "delete" in request.query)
        if not (is_write and place) or "/doctor/" in request.path:
            return
        self._left -= 1
        if self._left == 0:
            self._prefix, self.frozen = None, server()
            self.frozen.process.send_signal(signal.SIGSTOP)
            if self._dice.random() < 0.7:  # The write is on its way for as long.
                await self._thawed.wait()

    def thaw(self):
        if self.frozen:
            self.frozen.process.send_signal(signal.SIGCONT)
        self._prefix = self.frozen = None
        self._thawed.set()


class Rounds:
    def __init__(self, rig, db, frost, environ, dice):
        self.rig, self.db, self.frost, self._environ, self._dice = rig, db, frost, environ, dice
        self.counts, self.violations = Counter(), []
        self.red, self.discarded, self.yanked = [], [], []

    def _builds(self):
        return [run for run in self.rig.repo.runs if run.workflow.file == "build.yml"]

    async def night(self, failing=(), pins=None):
        """One run. It has kernels of its own, unless it `pins` those of an earlier one."""
        before = len(self._builds())
        ref = "release/2.15" if pins else "release/2.14"  # A cell that loses a wheel is held.
        self.rig.github.repositories["acme/pytorch"].push(ref)
        run = (await until(lambda: self._builds()[before:], PATIENCE))[0]
        terms, families = self.rig.terms("nightly", "linux"), run.inputs["families"].split(";")
        cell = Pipeline(run, terms, self.rig.clock, "3.12", ref, families)
        if pins:
            cell.requires = [f"amd-torch-device-kernels=={pins}"]
        else:
            cell.stage = partial(with_kernels, cell, str(run.id))
        uploads = self.frost.uploads
        cell.play(failing, only=[])
        with suppress(TimeoutError):
            await until(lambda: self.frost.uploads > uploads, 5)
        cell.play(failing)
        run.finish()
        self.red += [cell] if failing else []
        return cell

    async def ended(self, cell, channel):
        where = {"channel": channel, "state": ENDED}

        async def has_ended():
            return cell.run.id in [each.run_id for each in await self.db.promotions.find(**where)]

        await until(has_ended, PATIENCE, pause=0.5)

    async def shipped(self):
        await self.ended(cell := await self.night(), "nightly")
        await self.ended(cell, "stable")
        return cell

    async def order(self, *arguments):
        status, output = await command(self._environ, *map(str, arguments))
        self.violations += [f"{arguments} failed: {output}"] if status else []

    @asynccontextmanager
    async def frozen(self, amid):
        """The time from the write that the frost was aimed at until its replica wakes."""
        with suppress(TimeoutError):
            await until(lambda: self.frost.frozen, 90)
        self.counts[f"freezes amid {amid}"] += bool(self.frost.frozen)
        try:
            yield
        finally:
            self.frost.thaw()
        await self.quiet()

    async def quiet(self):
        """Two sweeps, so that one has begun after everything else."""

        async def idle():
            return not (await self.db.work.busy() or await self.db.work.failing(at_least=1))

        for _ in range(2):
            await asyncio.sleep(1)
            self.rig.clock.advance(121)
            await self.db.work.wake_due()
            await until(idle, PATIENCE, pause=0.1)

    async def retention(self):
        old, _ = await self.shipped(), await self.shipped()
        self.frost.aim("/nightly/", among=self._dice.choice([2, 12]))
        self.rig.clock.advance(2 * DAY)
        async with self.frozen("retention"):
            await self.ended(await self.night(pins=old.run.id), "nightly")

    async def onward(self):
        self.frost.aim("/stable/", among=self._dice.choice([3, 24]))
        cell, yanks = await self.night(), len(self.yanked) < 1 or self._dice.random() < 0.6
        async with self.frozen("an onward promotion"):
            if yanks := yanks and self.frost.frozen:
                await self.order("yank", cell.run.id, "--reason=Chaos.")
                self.yanked.append((cell, list(uploads_to_pypi(self.rig))))
            await self.ended(cell, "stable")
        if yanks:
            await self.order("resume", "nightly")

    async def known_good(self):
        self.frost.aim("/good/", among=6)
        cell = await self.night(failing=["gfx94X"])
        async with self.frozen("a known-good update"):
            await self.order("discard", cell.run.id, "--reason=Chaos.")
            self.discarded.append(cell)
            await self.shipped()

    def check(self):
        """What must hold whenever both replicas are awake and idle."""
        policy, sent = self.rig.policy, Counter(uploads_to_pypi(self.rig))
        yield from (f"{name} went to PyPI {n} times" for name, n in sent.items() if n > 1)
        for cell, before in self.yanked:
            late = (name for name in sent.keys() - before if name.startswith(f"{cell.run.id}-"))
            yield from (f"{name} went to PyPI after its yank" for name in late)
        for name in ("nightly", "stable"):
            yield from self._check_releases(name, sent)
        site = Site(policy, "nightly")
        yield from (each.message for each in audit_known_good(site))
        offered = {str(link.version) for link in Pages(site.store).links("gfx1151/torch/")}
        barred = [*self.discarded, *(cell for cell, _ in self.yanked)]
        yield from (f"{x.version} is still known-good" for x in barred if x.version in offered)

    def _check_releases(self, name, sent):
        channel = self.rig.policy.channels[name]
        yield from (each.message for each in audit(channel.destination, deep=True))
        yanked = read_yanks(open_store(channel.destination.home)).yanked_receipts()
        standing = [x for x in records.receipts(channel.destination) if x.id not in yanked]
        bad = {cell.run.id for cell in (*self.red, *(cell for cell, _ in self.yanked))}
        yield from (f"{each.id} is released" for each in standing if each.run_id in bad)
        if name == "stable":
            yield from (f"{x.id} never went to PyPI" for x in standing if x.id not in sent)
        else:
            self.counts["releases removed"] = sum(bool(each.removal) for each in standing)
        for receipt in [each for each in standing if not each.removal][-3:]:
            host = next(file.name for file in receipt.files if file.name.startswith("torch-"))
            wanted = [f"torch[device-gfx1151]=={host.split('-')[1]}"]
            try:
                pip_install(channel.release_url, wanted, platform="linux", python="3.12")
                self.counts["pip installs"] += 1
            except Refused as error:
                yield f"{receipt.id} cannot be installed: {error}"


async def freezes(root, minio, postgres, *, rounds, seed):
    began, dice = time.monotonic(), random.Random(seed)
    async with AsyncExitStack() as stack:
        clock, bucket, frost = SharedClock(root / "clock", SPEED), minio.new_bucket(), Frost(dice)
        rig = on_minio(await stack.enter_async_context(open_rig(root, clock, record=False)), bucket)
        rig.push_policy(rig.localise(POLICY + PUBLISH))
        rig.environ |= {"DATABASE_URL": postgres.new_database()} | server_settings(minio)
        servers = []
        for number in range(2):
            watch = partial(frost.on_request, partial(servers.__getitem__, number))
            proxy = faulty_s3(minio.endpoint, FAULT_RATE, seed + number, on_request=watch)
            url = (await stack.enter_async_context(proxy)).url
            servers.append(stack.enter_context(ServerProcess(rig, AWS_ENDPOINT_URL=url)))
        await asyncio.gather(*(server.listening() for server in servers))
        db = Database(rig.environ["DATABASE_URL"], clock)
        stack.callback(db.connections.close)
        rig.github.webhook_url = [f"{server.url}/webhook" for server in servers]
        play = Rounds(rig, db, frost, rig.environ, dice)
        try:
            await play.quiet()
            for number in range(rounds):
                await (play.retention, play.onward, play.known_good)[number % 3]()
                play.violations += await asyncio.to_thread(list, play.check())
            await until(lambda: not minio.open_uploads(bucket), 60, pause=1)
        except TimeoutError as error:
            play.violations.append(str(error))
        violations = [*play.violations, *await faults_of_servers(servers, db, rig.github)]
        violations += [f"the upload of {key} is open" for key in minio.open_uploads(bucket)]
        counts = {
            **play.counts,
            "yanks": len(play.yanked),
            "multipart uploads": frost.uploads,
            "takeovers": sum(server.output.count('"taking over"') for server in servers),
            "stale actors stopped": sum(server.output.count(' overtaken"') for server in servers),
            "seconds": round(time.monotonic() - began),
        }
        return Outcome(counts, list(dict.fromkeys(violations)))
