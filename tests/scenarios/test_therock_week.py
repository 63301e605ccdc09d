"""A week of TheRock's releases under config/therock.toml, and the days on which they end."""

import re
from datetime import UTC, datetime

import pytest

from bot.builds.adopt import unclaimed_runs
from bot.errors import Refused
from bot.examples import example
from bot.index.audit import audit
from bot.releases import approval
from bot.sandbox.pipeline import Pipeline
from bot.sandbox.wheels import make_wheel
from tests.support.generator import generate_pages
from tests.support.policies import adding
from tests.support.recovery import REPOSITORY, decision, shown
from tests.support.world import Story

pytestmark = pytest.mark.slow

DAY, STARTER = 86400, "nightly-starter[bot]"
STREAMS = ("nightly", "dev", "prerelease")
"""Each has a channel of its name."""


def their_policy():
    """With one Python and two families, and each stream's index apart from its files."""
    narrow = 'python = ["3.12"]\nfamilies = ["gfx94X-dcgpu", "gfx1151"]'
    policy = re.sub(r'(?m)^python = \["3.10".*', narrow, example("therock.toml"))
    policy = re.sub(r'(?m)^(release_url = ".*)/"', r'\1-index/"', policy)
    return re.sub(r"\[channels.nightly\].*", rf'\g<0>\ntrusted_actors = ["{STARTER}"]', policy)


class Week:
    def __init__(self, world):
        self.world, self.start = world, world.clock()

    async def until(self, day):
        """A few hours into a day. The first is day 0."""
        await self.world.skip(self.start + day * DAY + 7200 - self.world.clock())

    def publish_rocm(self, stream, version):
        """Into another bucket, to which the stream's index links."""
        path = make_wheel(self.world.stores / "core", "rocm", version, tag="py3-none-any")
        page = self.world.stores / f"{stream}-index/rocm/index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as file:
            file.write(f'<a href="../../core/{path.name}">{path.name}</a>')

    async def generate(self):
        for stream in STREAMS:
            if (store := self.world.stores / stream).exists():
                generate_pages(store, self.world.stores / f"{stream}-index")
        await self.world.skip(121)

    async def build(self, stream, day, *, ref="release/2.13", rocm=True, down=(), failing=()):
        world, version = self.world, f"10.1.{day}"
        if rocm:
            self.publish_rocm(stream, version)
        terms = world.terms(stream if stream in STREAMS else "nightly", "linux-fanout")
        run = world.repo.start_run(
            terms.workflow.file,
            event="workflow_dispatch",
            actor=STARTER if stream == "nightly" else "engineer",
            title=f"Multi-Arch Release Linux PyTorch Wheels (all, {stream}, {version})",
        )
        cell = Pipeline.of(run, terms, world.clock, terms.cell("3.12", ref))
        cell.version, cell.requires = f"{ref[-4:]}.0+rocm{version}", [f"rocm=={version}"]
        cell.play(failing, only=[family for family in cell.tested if family not in down])
        for family in down:
            cell.job(family).finish("cancelled")
        run.finish()
        await world.settle()
        return Story(world, run, [cell])

    async def promote(self, story):
        await approval.promote(self.world.context, REPOSITORY, story.run.id, decision(self.world))
        await self.world.settle()

    async def installs(self, stream="nightly", pin=""):
        try:
            return await self.world.pip_install(f"torch[device-gfx1151]{pin}", stream)
        except Refused:
            return None

    def stored(self, stream):
        names = self.world.released(stream)
        return [name.split("-")[1] for name in names if name.startswith("torch-")]


async def test_three_streams_a_late_rocm_a_pool_that_is_down_and_day_121(idle_world):
    policy = their_policy()
    world = await idle_world.start(policy)
    week = Week(world)

    # Each stream has its own index, and only the nightly ships by itself.
    dropped = await week.build("nightly", 0, ref="release/2.12")
    first, dev, candidate = [await week.build(stream, 0) for stream in STREAMS]
    await week.build("weekly", 0)
    assert (week.stored("dev"), week.stored("prerelease"), world.receipts("nightly")) == (
        [],
        [],
        [],
    )
    await week.promote(dev)
    await week.promote(candidate)
    await week.generate()
    assert [len(world.receipts(channel)) for channel in STREAMS] == [2, 1, 1]
    assert len(await unclaimed_runs(world.db, REPOSITORY)) == 1

    # torch is built before its rocm is on the index.
    await week.until(1)
    early = await week.build("nightly", 1, rocm=False)
    await week.generate()
    assert "rocm==10.1.1" in early.summary.replace("\\", "")
    assert await week.installs() == first.torch_version
    week.publish_rocm("nightly", "10.1.1")
    await world.skip(121)
    await week.generate()
    assert await week.installs() == early.torch_version

    # A pool goes down, and gets a bypass until day 4. That covers no test that ran.
    await week.until(2)
    unserved = await week.build("nightly", 2, down=["gfx1151"])
    end = datetime.fromtimestamp(week.start + 4 * DAY + 7200, UTC).date()
    bypass = f'bypass_tests_for_releases = {{ reason = "The pool is down", until = {end} }}'
    await world.change_policy(adding("families.gfx1151", bypass, policy))
    await week.until(3)
    bypassed = await week.build("nightly", 3, down=["gfx1151"])
    await week.promote(later_dev := await week.build("dev", 3))
    await week.generate()
    await week.until(4)
    failed = await week.build("nightly", 4, failing=["gfx1151"])
    await week.until(6)
    lapsed = await week.build("nightly", 6, down=["gfx1151"])
    last = await week.build("nightly", 7)
    await week.generate()

    shipped = [dropped, first, early, bypassed, last]
    assert [each.check.conclusion for each in (unserved, failed, lapsed)] == ["failure"] * 3
    assert week.stored("nightly") == [each.torch_version for each in shipped]
    reasons = [t.bypass_reason for r in world.receipts("nightly") for t in r.cells[0].targets]
    assert list(filter(None, reasons)) == ["The pool is down"]
    assert (await shown(world, "nightly"))["repairs"] == []

    await week.until(31)
    assert week.stored("dev") == [later_dev.torch_version]
    assert len(week.stored("nightly")) == len(shipped)

    # The first nightly goes. The last of a ref that is no longer built stays.
    await world.skip(week.start + 120.5 * DAY - world.clock())
    await week.generate()

    assert week.stored("nightly") == [x.torch_version for x in shipped if x is not first]
    assert week.stored("prerelease") == [candidate.torch_version]
    assert await week.installs(pin=f"=={first.torch_version}") is None
    assert await week.installs() == last.torch_version
    assert [bool(each.removal) for each in world.receipts("nightly")] == [False, True, *[False] * 3]
    for stream in STREAMS:
        where = world.policy.channels[stream].destination
        assert await world.context.blocking(audit, where, rebuild=True) == []
        assert list((world.stores / stream).rglob("index.html")) == []

    again = await week.build("nightly", 0)
    assert "goes back from" in again.summary
    await week.promote(again)
    assert "never used again" in again.summary
