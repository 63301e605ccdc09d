"""The commands that work on the databases and the store of 4b1bd8c, before any server has run."""

import json

import pytest
import pytest_asyncio

from tests.released import saved_store, views
from tests.released.calls import call_beside
from tests.released.old_world import open_old_world
from tests.released.saved import FIRST

pytestmark = pytest.mark.asyncio(loop_scope="module")

SHOWN = FIRST.read_json("shown/commands.json")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(s3, empty_database, tmp_path_factory):
    async with open_old_world(FIRST, tmp_path_factory.mktemp("world"), s3, empty_database) as world:
        # As things stand before any test has moved them.
        world.shown = {line: await views.command_output(world, line) for line in SHOWN}
        yield world


@pytest.mark.parametrize("line", SHOWN)
async def test_commands_still_print_what_the_earlier_release_printed(world, line):
    assert views.lost_output(line, SHOWN[line], world.shown[line]) == []


def yanked_links(world, channel):
    page = saved_store.read(world.minio, f"{channel}/torch/index.html").decode()
    return page.count("data-yanked")


async def test_an_old_receipt_can_be_yanked(world):
    [receipt] = world.receipts_of(world.run("fan-out"), "fanout")
    assert yanked_links(world, "fanout") == 0

    assert (await call_beside(world, f"yank {receipt['id']} --reason Crashes")).status == 0

    assert yanked_links(world, "fanout") == 2
    assert "already on hold" in (await call_beside(world, "hold fanout --reason Again")).out
    assert (await call_beside(world, "audit --channel fanout")).status == 0


async def test_an_old_yank_can_be_undone_and_stays_in_the_log(world):
    run = world.run("yanked")
    assert yanked_links(world, "stable") == 1

    assert (await call_beside(world, f"unyank {run.id} --reason Fine")).status == 0

    assert (await world.pip_install("torch[device-gfx942]", "stable")).startswith("2.2.0+")
    log = json.loads(saved_store.read(world.minio, "stable/_wheelgate/yanks.json"))
    assert [(each["yanked"], each["reason"]) for each in log["records"]] == [
        (True, "Wrong results on gfx942"),
        (False, "Fine"),
    ]
