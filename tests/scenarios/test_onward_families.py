"""An onward channel with fewer families leaves the others' device wheels behind."""

from functools import partial

import pytest

from bot.errors import Refused
from bot.index.audit import audit
from bot.index.ledger import encode, receipt_key
from bot.releases.onward import rules
from bot.sandbox.wheels import make_wheel
from bot.store.urls import open_store
from bot.wheels.metadata import project_of
from tests.support.onward import STABLE, go_on, hashes, nightly, on_bucket, start_on_bucket
from tests.support.policies import changed
from tests.support.recovery import Outage

pytestmark = pytest.mark.slow

SPLIT = changed('["torch", "torchaudio"]', '["torch", "torchvision"]', STABLE)
SPLIT = changed('["amd-torch-device-*"]', '["amd-*"]', SPLIT)
# gfx1150 and gfx1151 share the wheel gfx115x.
SPLIT += """
[families.gfx1150]
devices = ["gfx1150"]
runners = { linux = "linux-gfx1150" }

[channels.lts]
from = "stable"
families = ["gfx94X"]
release = "s3://wheels/lts/"
release_url = "https://wheels.example.com/lts/"
"""
WIDER = changed(
    'families = ["gfx94X", "gfx1151"]', 'families = ["gfx94X", "gfx1151", "gfx1150"]', SPLIT
)


def projects(receipt):
    return {project_of(file.name) for file in receipt.files}


def devices(receipt):
    return {name.rpartition("-")[2] for name in projects(receipt) if "-device-" in name}


async def installed(world, requirement, channel, into):
    index = world.policy.channels[channel].release_url
    return set(await world.pip(index, requirement, platform="linux", python="3.12", target=into))


async def test_only_the_channels_device_wheels_go_and_pip_installs_them(
    idle_world, bucket, tmp_path
):
    world = await start_on_bucket(idle_world, bucket, WIDER)
    await go_on(world, await nightly(world, "release/2.13"))
    world.push_policy(on_bucket(bucket, SPLIT))
    await world.settle()
    first = await nightly(world)

    second = (await go_on(world, first)).receipt
    third = (await go_on(world, second, "lts")).receipt

    assert devices(first) == {"gfx942", "gfx1151", "gfx115x", "gfx1150", "gfx906"}
    assert (devices(second), devices(third)) == ({"gfx942", "gfx1151", "gfx115x"}, {"gfx942"})
    assert hashes(third).items() < hashes(second).items() < hashes(first).items()
    stored = open_store(world.policy.channels["lts"].release).walk("")
    assert {key.rpartition("/")[2] for key in stored if key.endswith(".whl")} == {*hashes(third)}

    [cell] = third.cells
    assert [each.family for each in cell.targets] == ["gfx94X"]
    assert {family for file in cell.files for family in file.installed_by} == {"gfx94X"}
    assert {extra for file in cell.files for extra in file.extras} == {"device-gfx942"}
    assert cell.without_extras == (
        "device-all",
        "device-gfx1150",
        "device-gfx1151",
        "device-gfx906",
    )

    assert await installed(world, "torch[device-gfx1151]", "stable", tmp_path / "a") == {
        "torch",
        "amd-torch-device-gfx1151",
        "amd-torch-device-gfx115x",
    }
    assert "amd-torchvision-device-gfx942" in await installed(
        world, "torchvision[device-gfx942]", "lts", tmp_path / "b"
    )
    with pytest.raises(Refused):
        await world.pip_install("torch[device-gfx906]", "lts")
    assert (await world.pip_install("torch[device-gfx1150]", "stable")).startswith("2.13.")
    for channel in ("stable", "lts"):
        assert audit(world.policy.channels[channel].destination, deep=True) == []


def with_sdk_pins(cell, dist):
    """As in TheRock, each device's wheel pins a package that another pipeline publishes."""
    extras = {}
    for device in ("gfx942", "gfx1151", "gfx906"):
        name = f"amd-torch-device-{device}"
        make_wheel(dist, name, cell.version, requires=[f"sdk-{device}==1.0"])
        extras[f"device-{device}"] = [f"{name}=={cell.version}", f"lib-{device}==1.0"]
    extras["device-all"] = [each for pins in extras.values() for each in pins]
    make_wheel(dist, "torch", cell.version, extras=extras)
    make_wheel(dist, "torchaudio", cell.version)


def publish_pins(world, channel, *names):
    for name in (f"{kind}-{each}" for each in names for kind in ("sdk", "lib")):
        wheel = make_wheel(world.stores / channel / name, name, "1.0")
        wheel.with_name("index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')


async def test_an_onward_promotion_waits_only_for_its_own_families_pins(idle_world):
    world = await idle_world.start(changed('layout = "flat"\n', "", STABLE))
    publish_pins(world, "nightly", "gfx942", "gfx1151", "gfx906")
    publish_pins(world, "stable", "gfx942")
    run = await world.new_ref()
    run.cell.stage = partial(run.cell.stage_from, partial(with_sdk_pins, run.cell))
    await run.finish()

    waiting = await go_on(world, world.receipts()[0])
    assert (waiting.state, len(waiting.details)) == ("waiting", 2)
    assert all("gfx1151==1.0" in each for each in waiting.details)
    publish_pins(world, "stable", "gfx1151")
    await world.skip(121)

    assert devices(world.receipts("stable")[0]) == {"gfx942", "gfx1151"}


async def test_a_promotion_begun_with_every_family_finishes_with_every_family(
    idle_world, monkeypatch
):
    outage, world = Outage(monkeypatch, "stable"), await idle_world.start(STABLE)
    first = await nightly(world)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(rules, "with_families", lambda cell, *_: cell)
        outage.after("drafts/")
        await go_on(world, first)
    outage.end()

    await world.skip(600)

    assert hashes(world.receipts("stable")[0]) == hashes(first)


async def test_a_receipt_without_dependency_data_goes_onward_with_all_its_files(idle_world):
    world = await idle_world.start(STABLE)
    first = await nightly(world)
    [cell] = first.cells
    files = tuple(each.replace(extras=None, requires=None) for each in cell.files)
    older = first.replace(cells=(cell.replace(files=files),))
    open_store(world.policy.channels["nightly"].release).put(receipt_key(first.id), encode(older))

    assert hashes((await go_on(world, first)).receipt) == hashes(first)
