"""The sweep puts back what another tool drops from the pages."""

import re

import pytest

from bot.index.audit import audit
from tests.released.calls import fetch
from tests.support.policies import adding
from tests.support.recovery import ONE_STORE, hold, shown, yank

FOREIGN = '<a href="https://other.invalid/torch-1.0-py3-none-any.whl">torch-1.0</a>'


@pytest.fixture
async def world(idle_world):
    world = await idle_world.start(adding("channels.nightly", "tracking_issue = true"))
    world.runs = [await world.new_ref(ref) for ref in ("release/2.13", "release/2.14")]
    for run in world.runs:
        await run.finish()
    await world.skip(301)
    return world


async def test_links_that_are_dropped_come_back_and_the_repair_is_shown(world):
    page = world.stores / "nightly/torch/index.html"
    page.write_text(FOREIGN)
    (world.stores / "nightly/amd-torch-device-gfx942/index.html").unlink()
    assert (await shown(world))["repairs"] == []

    await world.skip(301)
    await world.skip(301)

    assert audit(world.policy.channels["nightly"].destination) == []
    assert "other.invalid" in page.read_text()
    assert [(each["links"], each["marks"]) for each in (await shown(world))["repairs"]] == [(4, 0)]
    assert " 4 links" in (await fetch(world, "/")).text
    assert " 4 links" in world.repo.issues[1].body


@pytest.mark.parametrize("dropped", [r' data-yanked="[^"]*"', r"<a [^>]*data-yanked.*"])
async def test_a_sweep_restores_a_dropped_yank_mark_or_yanked_link(world, dropped):
    await yank(world, world.runs[1].run.id)
    await hold(world, on=False)
    page = world.stores / "nightly/torch/index.html"
    page.write_text(re.sub(dropped, "", page.read_text()))

    await world.skip(301)

    assert await world.pip_install("torch") == world.runs[0].torch_version
    assert page.read_text().count("data-yanked") == len((await shown(world))["repairs"]) == 1


async def test_a_file_that_was_deleted_with_its_link_gets_no_dead_link(world):
    folder = world.stores / "nightly/torch"
    min(folder.glob("*.whl")).unlink()
    (folder / "index.html").unlink()

    await world.skip(301)

    assert (folder / "index.html").read_text().count("<a ") == 1


async def test_the_same_damage_is_repaired_each_time(world):
    await yank(world, world.runs[1].run.id)
    page = world.stores / "nightly/torch/index.html"
    unmarked = re.sub(r' data-yanked="[^"]*"', "", page.read_text())

    for _ in range(2):
        page.write_text(unmarked)
        await world.skip(301)
        assert page.read_text().count("data-yanked") == 1


async def test_each_channel_of_a_shared_store_shows_the_repair(world):
    await world.change_policy(ONE_STORE)
    (world.stores / "nightly/torch/index.html").write_text(FOREIGN)
    await world.skip(301)

    assert [len((await shown(world, each))["repairs"]) for each in ("nightly", "fanout")] == [1, 1]
