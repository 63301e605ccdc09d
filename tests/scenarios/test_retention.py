"""Channels with `release_days`."""

import time
from functools import partial
from types import SimpleNamespace

import pytest

from bot.errors import Refused, Unavailable
from bot.index.audit import audit
from bot.known_good.audit import audit as audit_known_good
from bot.releases import approval
from bot.retention import flow
from bot.sandbox.wheels import build_wheels, make_wheel
from bot.store.directory import DirectoryStore
from tests.support import known_good
from tests.support.onward import STABLE, go_on, nightly
from tests.support.policies import POLICY, adding
from tests.support.recovery import (
    ONE_STORE,
    REPOSITORY,
    Outage,
    back_up,
    decision,
    hold,
    restart,
    shown,
    yank,
)
from tests.web.visits import HOME, get, pip_commands

DAY = 86400
slow = pytest.mark.slow


def keeping(policy=POLICY, days=30):
    return adding("channels.nightly", f"release_days = {days}", policy)


def hosts(world, channel="nightly"):
    """How many builds of torch are in the store, and how many on its page."""
    page = (world.stores / channel / "torch/index.html").read_text()
    return sum(name.startswith("torch-") for name in world.released(channel)), page.count("<a ")


def findings(world, **options):
    return audit(world.policy.channels["nightly"].destination, **options)


@slow
async def test_every_view_says_that_a_release_is_removed_and_its_onward_copy_stays(idle_world):
    world = await idle_world.start(keeping(STABLE))
    taken, untaken, newest = [await nightly(world) for _ in range(3)]
    await go_on(world, taken)
    await world.skip(29 * DAY)
    assert hosts(world) == (3, 3)

    await world.skip(2 * DAY)

    assert (hosts(world), hosts(world, "stable"), findings(world)) == ((1, 1), (1, 1), [])
    assert set((await shown(world))["retention"]["releases"]) == {taken.id, untaken.id}
    status, said = await world.wheelgate("why", untaken.files[0].name)
    assert (status, "It was deleted at" in said, "after 30 days" in said) == (0, True, True)
    _, page = await get(world, f"{HOME}/receipts/{untaken.id}")
    assert ("was removed" in page, pip_commands(page)) == (True, [])
    _, page = await get(world, f"/search?q={untaken.files[0].sha256}")
    assert ("was removed" in page, "Released, and not yanked" in page) == (True, False)
    with pytest.raises(Refused, match="was removed"):
        await go_on(world, untaken)

    notes = " ".join((await yank(world, taken.id)).notes)
    await yank(world, newest.id)

    assert "was removed" in notes
    assert "in channel stable, is yanked with it" in notes
    assert pip_commands((await get(world, "/install?gpu=gfx1151"))[1]) == []
    assert findings(world) == []


async def test_shadow_mode_shows_what_would_go_and_writes_nothing(world):
    old, _ = await nightly(world), await nightly(world)
    await world.stop()
    world.configure(shadow=True)
    await world.start_server()
    await world.change_policy(keeping())
    before = {path: path.read_bytes() for path in world.stores.rglob("*") if path.is_file()}

    await world.skip(31 * DAY)

    report = (await shown(world))["retention"]
    assert (report["shadow"], report["releases"]) == (True, [old.id])
    assert report["names"] == sorted(file.name for file in old.files)
    assert (
        f"Would delete {len(old.files)} files" in (await get(world, f"{HOME}/channels/nightly"))[1]
    )
    assert before == {path: path.read_bytes() for path in world.stores.rglob("*") if path.is_file()}


@slow
@pytest.mark.parametrize("database", ["kept", "restored", "lost"])
async def test_an_interrupted_removal_is_finished_and_never_undone(
    idle_world, monkeypatch, database
):
    world, outage = await idle_world.start(keeping()), Outage(monkeypatch)
    old, _ = await nightly(world), await nightly(world)
    back_up(world)
    outage.after("torch/index.html")
    await world.skip(31 * DAY)
    outage.end()
    assert hosts(world) == (2, 1)

    if database == "kept":
        assert "did not answer" in (await shown(world))["retention"]["error"]
        await hold(world)
    else:
        await restart(world, restored=database == "restored")
    await world.skip(3601)

    assert (hosts(world), findings(world, rebuild=True)) == ((1, 1), [])
    assert (await world.db.promotions.get(old.id)).receipt.removal.finished

    await restart(world, restored=database == "restored")
    await world.skip(3601)

    assert (hosts(world), findings(world)) == ((1, 1), [])
    assert (await world.db.promotions.get(old.id)).receipt.removal.finished
    assert (await shown(world))["repairs"] == []


@slow
@pytest.mark.parametrize("how", ["shares", "pins"])
@pytest.mark.parametrize("fails_again", [False, True])
async def test_no_build_comes_to_rely_on_a_file_whose_removal_was_cut_short(
    idle_world, monkeypatch, how, fails_again
):
    def fail(*_):
        raise Unavailable("The store is busy.")

    world, outage = await idle_world.start(keeping()), Outage(monkeypatch)
    old = await world.new_ref()
    old.cell.stage = partial(with_kernels, old.cell, "1")
    await old.finish()
    await approved(world, await world.new_ref())
    outage.after("_wheelgate/receipts/")
    await world.skip(31 * DAY)
    outage.end()

    late = await world.new_ref()
    if how == "shares":
        late.cell.stage = partial(with_kernels, late.cell, "1")
    else:
        late.cell.requires = ["amd-torch-device-kernels==1"]
    with monkeypatch.context() as patch:
        if fails_again:
            patch.setattr("bot.retention.flow.plan_removal", fail)
        await late.finish()
    await world.skip(600)

    assert (hosts(world), findings(world)) == ((1, 1), [])
    assert late.run.id not in [each.run_id for each in world.receipts()]
    assert "kernels" in late.summary


@slow
async def test_retention_keeps_another_channels_releases_in_a_shared_store(idle_world):
    world = await idle_world.start(keeping(ONE_STORE))
    for _ in range(2):
        await (await world.fan_out()).finish()
    theirs = set(world.released())
    old, _ = await nightly(world), await nightly(world)

    await world.skip(31 * DAY)

    assert (await shown(world))["retention"]["releases"] == [old.id]
    assert (theirs <= set(world.released()), findings(world)) == (True, [])


@slow
async def test_retention_removes_nothing_while_the_clock_is_ahead_of_githubs(
    idle_world, monkeypatch
):
    world = await idle_world.start(keeping())
    await nightly(world), await nightly(world)
    ahead = SimpleNamespace(time=lambda: time.time() + 400 * DAY, monotonic=time.monotonic)

    with monkeypatch.context() as patched:
        patched.setattr("bot.github.client.time", ahead)
        patched.setattr("bot.github.app.time", ahead)
        await world.skip(400 * DAY)

    assert hosts(world) == (2, 2)
    assert "hours ahead of GitHub's" in (await shown(world))["retention"]["error"]


@slow
async def test_a_hold_pauses_retention_and_a_refused_deletion_stops_no_release(
    idle_world, monkeypatch
):
    def refuse(store, keys):
        raise Unavailable("Check the permission s3:DeleteObject.")

    world = await idle_world.start(keeping())
    await nightly(world), await nightly(world)
    await hold(world)
    await world.skip(31 * DAY)
    assert hosts(world) == (2, 2)

    with monkeypatch.context() as patched:
        patched.setattr(DirectoryStore, "delete", refuse)
        await hold(world, on=False)
        await world.skip(3600)
        await nightly(world)

        assert hosts(world) == (3, 2)
        assert "s3:DeleteObject" in (await get(world, f"{HOME}/channels/nightly"))[1]
    await world.skip(3601)

    assert (hosts(world), findings(world)) == ((1, 1), [])


@slow
async def test_retention_works_in_batches_and_later_reads_only_receipts_that_are_due(
    idle_world, monkeypatch
):
    monkeypatch.setattr(flow, "READ_BATCH", 2)
    monkeypatch.setattr(flow, "REMOVE_BATCH", 1)
    world = await idle_world.start()
    for _ in range(3):
        await nightly(world)
    await world.skip(2 * DAY)
    due, _ = await nightly(world), await nightly(world)
    await world.change_policy(keeping())
    await world.skip(29 * DAY)
    assert hosts(world) == (2, 2)
    assert len((await shown(world))["retention"]["releases"]) == 3

    read, real = set(), DirectoryStore.read
    monkeypatch.setattr(DirectoryStore, "read", lambda s, key: read.add(key) or real(s, key))
    await world.skip(2 * DAY)

    assert hosts(world) == (1, 1)
    assert {key for key in read if "/receipts/" in key} == {f"_wheelgate/receipts/{due.id}.json"}


@slow
async def test_retention_keeps_a_known_good_builds_dependencies_and_leaves_no_dead_link(idle_world):
    world = await idle_world.start()
    for version in ("1", "2", "3", None):
        run = await world.new_ref()
        if version:
            run.cell.stage = partial(with_kernels, run.cell, version)
        await approved(world, run)
    await world.skip(30 * DAY)
    await world.change_policy(known_good.with_known_good())
    blocked = await world.new_ref()
    blocked.cell.requires = ["amd-torch-device-kernels<3"]
    await blocked.finish(failing=["gfx94X"])
    assert known_good.versions(world, "gfx1151", "amd-torch-device-kernels") == ["1", "2"]

    await world.change_policy(keeping(known_good.with_known_good()))
    await world.skip(3600)

    assert [name.split("-")[1] for name in world.released() if "kernels" in name] == ["2"]
    assert known_good.versions(world, "gfx1151", "amd-torch-device-kernels") == ["2"]
    assert audit_known_good(known_good.site(world)) == []


async def approved(world, run):
    """A build that lacks a wheel of its last release needs a maintainer."""
    await run.finish()
    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()


def with_kernels(cell, version):
    def build(dist):
        devices, packages = ["gfx942", "gfx1151", "gfx906"], ["torch", "torchaudio"]
        made = {"version": cell.version, "devices": devices, "packages": packages}
        build_wheels(dist, platform="linux", python="3.12", **made)
        make_wheel(dist, "amd-torch-device-kernels", version, tag="py3-none-any")

    return cell.stage_from(build)
