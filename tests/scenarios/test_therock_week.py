"""A week of TheRock's releases under config/therock.toml, and the days on which they end."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bot.builds.adopt import unclaimed_runs
from bot.errors import Refused
from bot.examples import example
from bot.index.audit import audit
from bot.policy.load import DEFAULT_PATH
from bot.releases import approval
from bot.retries.advice_text import ISSUE_PLACEHOLDER
from bot.sandbox.pipeline import Pipeline
from bot.sandbox.wheels import make_wheel
from tests.support.generator import generate_pages
from tests.support.policies import adding
from tests.support.pulls import open_pull
from tests.support.recovery import REPOSITORY, decision, shown
from tests.support.world import Story
from tests.support.wrapped import PYTEST, Job, write

pytestmark = pytest.mark.slow

DAY, STARTER = 86400, "nightly-starter[bot]"
STREAMS = ("nightly", "dev", "prerelease")
"""Each has a channel of its name."""


def their_policy():
    """With one Python and two families, and each stream's index apart from its files."""
    narrow = 'python = ["3.12"]\nfamilies = ["gfx94X-dcgpu", "gfx1151"]'
    policy = re.sub(r'(?m)^python = \["3.10".*"3.12".*', narrow, example("therock.toml"))
    policy = re.sub(r"(?m)^min_tests = .*\n", "", policy)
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

    async def build(
        self, stream, day, *, ref="release/2.13", rocm=True, down=(), failing=(), tests=None
    ):
        """`tests` plays the job of gfx1151."""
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
        if tests:
            cell.build()
            tests(cell)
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


async def test_three_streams_ship_through_a_late_pin_a_runner_outage_and_retention(idle_world):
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


SUITE = """
import pathlib, pytest, torch

@pytest.mark.parametrize("op", ["add", "conv", "matmul", "norm"])
def test_op(op):
    assert op not in pathlib.Path("broken.txt").read_text().split()
"""
NORM = "test_ops::test_op[norm]"
ISSUE = "https://example.com/issues/12"


class Gpu:
    """The job of gfx1151: the real job client and pytest, with the default branch's policy."""

    def __init__(self, world, folder, monkeypatch):
        folder.mkdir()
        self.job = Job(folder, monkeypatch)
        self.job.install({"torch/__init__.py": ""})

        class WorldTime(datetime):
            @staticmethod
            def now(zone):
                return datetime.fromtimestamp(world.clock(), zone)

        monkeypatch.setattr("handlers.job.known_failures.datetime", WorldTime)

    def play(self, cell, policy, broken):
        write({"test_ops.py": SUITE, "broken.txt": broken, "policy.toml": policy})
        Path("out/e.json").unlink(missing_ok=True)
        flags = f"--ref {cell.ref} --python {cell.python} --policy policy.toml --junit report.xml"
        status = self.job.test(f"{PYTEST} --junitxml report.xml", flags)
        # Only the install is the sandbox's: its wheels are for another Python than this one.
        results = ("reports", "failures", "commands", "listed_passes", "wrapped")
        real = {name: getattr(self.job.evidence, name) for name in results}
        proof = cell.evidence("gfx1151").replace(**real)
        job = cell.job("gfx1151").start()
        cell.upload(proof.replace(check_run_id=job.id))
        ending = "failure" if status else "success"
        steps = cell.steps("success")
        job.finish(ending, steps=steps | {[*steps][-1]: ending})


async def test_a_chronic_failure_is_listed_and_ships_until_its_entry_ends(
    idle_world, tmp_path, monkeypatch
):
    policy = their_policy().replace("trusted_actors", "tracking_issue = true\ntrusted_actors", 1)
    world = await idle_world.start(policy)
    week, gpu = Week(world), Gpu(world, tmp_path / "gpu", monkeypatch)
    [tracking] = world.repo.issues.values()

    async def night(day, broken="", **more):
        await week.until(day)
        run = await week.build("nightly", day, tests=lambda x: gpu.play(x, policy, broken), **more)
        await week.generate()
        await world.skip(600)
        return run

    # A regression gets no lines. On its third night it is chronic.
    good = await night(0)
    for day in (1, 2):
        assert "[[known_failure]]" not in (await night(day, "conv")).summary + tracking.body
    chronic = await night(3, "conv")
    assert await week.installs() == good.torch_version
    [lines] = {re.search(r"(?s)```toml\n(.*?)```", x)[1] for x in (chronic.summary, tracking.body)}
    assert "would have released 1 cell." in chronic.summary
    assert "would have released 1 cell." in tracking.body

    # The bot's own lines go through review, and the next night ships.
    policy += "\n" + lines.replace(ISSUE_PLACEHOLDER, ISSUE)
    pull = await open_pull(world, {DEFAULT_PATH: world.localise(policy)})
    review = world.repo.check("wheelgate policy", pull.sha).output
    assert review["title"] == "1 new known failure"
    assert f"In run {chronic.run.id} it matches 1 failed test, on 1 of" in review["summary"]
    await world.change_policy(policy)
    listed = await night(4, "conv")
    assert await week.installs() == listed.torch_version
    assert "test_op[conv]" in listed.summary.replace("\\", "")
    assert "Known failures to review" not in listed.summary + tracking.body

    # A new failure beside it blocks, and is the only one that is blamed.
    beside = await night(5, "conv norm")
    [blamed] = (await beside.build()).diagnoses
    assert [(test.name, test.label) for test in blamed.tests] == [(NORM, "new")]
    assert (beside.run.attempt, "[[known_failure]]" in beside.summary) == (1, False)

    # The entry does nothing for a dead pool. A bypass does.
    assert (await night(6, "conv", down=["gfx94X-dcgpu"])).check.conclusion == "failure"
    assert await week.installs() == listed.torch_version
    end = world.context.now().date() + timedelta(days=1)
    bypass = f'bypass_tests_for_releases = {{ reason = "The pool is down", until = {end} }}'
    await world.change_policy(policy := adding("families.gfx94X-dcgpu", bypass, policy))
    bypassed = await night(7, "conv", down=["gfx94X-dcgpu"])
    assert await week.installs() == bypassed.torch_version

    # A night that passed proves bad, and one command pulls it.
    bad = await night(8, "conv")
    assert await week.installs() == bad.torch_version
    status, said = await world.wheelgate("yank", bad.run.id, "--reason", "Wrong gradients.")
    assert status == 0, said
    await week.generate()
    assert await week.installs() == bypassed.torch_version
    assert await week.installs(pin=f"=={bad.torch_version}") is None
    assert (await world.wheelgate("resume", "nightly"))[0] == 0

    # The issue gives a week's notice, even with no run. After the last day the failure blocks.
    [entry] = world.policy.known_failure
    await week.until(25)
    assert "ends on" not in tracking.body
    await week.until(26)
    assert f"**ends on {entry.until}**" in tracking.body
    last = await night(33, "conv")
    assert f"**ends on {entry.until}**" in last.summary
    ended = await night(34, "conv")
    assert f"**ended on {entry.until}**" in ended.summary
    assert "What broke" not in ended.summary
    assert await week.installs() == last.torch_version

    # It is extended, and then fixed. After five passes the entry can go.
    policy = policy.replace(f"until = {entry.until}", f"until = {entry.until + timedelta(60)}")
    await world.change_policy(policy)
    for day in range(35, 40):
        fixed = await night(day)
        for text in (fixed.summary, tracking.body):
            assert ("**passed 5 times in a row** on gfx1151" in text) == (day == 39)
    assert await week.installs() == fixed.torch_version
