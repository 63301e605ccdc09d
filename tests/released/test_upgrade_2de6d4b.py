"""Today's server opens the databases and stores of 2de6d4b, and finishes the work in them.

2de6d4b/story.py tells what each run is. One server per database serves all these tests, in any
order, so each keeps to runs of its own.
"""

import json

import pytest
import pytest_asyncio

from bot.index.decisions import DecisionLog, cipher_of
from bot.known_good.newest import newest_offers
from tests.released import saved_store, views
from tests.released.calls import call_beside, fetch
from tests.released.growth import lost_values
from tests.released.old_world import open_old_world
from tests.released.saved import SECOND
from tests.support.onward import suite_story
from tests.support.pulls import Thread
from tests.support.receivers import receiving
from tests.support.signing import new_key, pem

pytestmark = pytest.mark.asyncio(loop_scope="module")

SHOWN = SECOND.read_json("shown/commands.json")
STORED = SECOND.read_json("store.json")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(s3, empty_database, tmp_path_factory):
    root = tmp_path_factory.mktemp("world")
    async with open_old_world(SECOND, root, s3, empty_database) as world, receiving() as receivers:
        receivers.add_to(world)
        world.environ["WHEELGATE_SIGNING_KEY"] = pem(new_key())
        world.shown = {line: await views.command_output(world, line) for line in SHOWN}
        await world.upgrade()
        # As things stand before any test has moved them.
        world.announced = list(receivers.accepted["hook"])
        world.new_runs = [run for run in world.repo.runs if not world.is_old(run)]
        world.audit = await call_beside(world, "audit --deep --json")
        world.channels = (await views.status_json(world))["repositories"]["acme/wheels"]["channels"]
        yield world
        assert "\nwheelgate_work_failing 0.0\n" in (await fetch(world, "/metrics")).text


def receipt_of(world, name, channel):
    [receipt] = world.receipts_of(world.run(name), channel)
    return receipt


def offers(world, index, name):
    """Whether an index's page of torch links to a run's build, whose version ends in its id."""
    page = saved_store.read(world.minio, f"{index}/torch/index.html").decode()
    return f"a{world.run(name).id % 10**8:08}-" in page


@pytest.mark.parametrize("line", SHOWN)
async def test_commands_still_print_what_they_printed_before_the_upgrade(world, line):
    assert views.lost_output(line, SHOWN[line], world.shown[line]) == []


async def test_the_dashboard_opens_each_old_release(world):
    pages = await views.open_pages(world)
    releases = {"taken": "stable", "unannounced": "nightly", "removed": "weekly"}

    assert set(pages.values()) == {200}
    for name, channel in releases.items():
        assert f"/r/acme/wheels/receipts/{receipt_of(world, name, channel)['id']}" in pages
        assert await views.is_found_by_search(world, receipt_of(world, name, channel))


async def test_the_stores_pass_a_deep_audit_and_nothing_is_built_again(world):
    assert (world.audit.status, world.audit.json["findings"], world.new_runs) == (0, [], [])


async def test_a_hold_stands_and_its_resume_ships_all_but_the_discarded_run(world):
    hold = world.channels["preview"]["hold"]
    assert (hold["actor"], hold["reason"]) == ("boss", "The driver is being updated")
    assert saved_store.keys(world.minio, "preview/torch/") == []

    await Thread(world, world.issue("commands")).say("/wheelgate resume preview", "boss")

    assert (offers(world, "preview", "held"), offers(world, "preview", "discarded")) == (
        True,
        False,
    )
    key = "preview/_wheelgate/decisions.json"
    old, stored = json.loads(STORED[key]["text"]), saved_store.read(world.minio, key)
    cipher = cipher_of(world.github.private_key)
    new = [each.decrypt(cipher) for each in DecisionLog.model_validate_json(stored).records]
    assert [each["action"] for each in old["records"]] == ["hold", "resume", "hold", "discard"]
    assert lost_values(old["records"], [each.model_dump(mode="json") for each in new[:-1]]) == []
    assert not any(each["reason"].encode() in stored for each in old["records"])


async def test_a_waiting_promotion_ships_once_its_dependency_appears(world):
    assert not offers(world, "nightly", "waiting")

    world.offer("nightly", "rocm", "7.1")
    await world.skip(601)

    assert offers(world, "nightly", "waiting")
    assert receipt_of(world, "waiting", "nightly")["cells"][0]["axes"] == {"sdk": "7.1"}


async def test_a_pending_announcement_is_sent_once_and_no_old_one_is_repeated(world):
    told = sorted((each["type"], each["data"].get("run_id")) for each in world.announced)

    assert told == [("released", world.run(name).id) for name in ("unannounced", "ending")]


async def test_a_run_whose_last_deliveries_were_not_handled_has_shipped(world):
    run = await world.story(world.run("ending"))

    assert offers(world, "nightly", "ending")
    assert [(world.is_old(each), each.conclusion) for each in run.checks] == [(True, "success")]


async def test_a_half_done_removal_is_finished_and_the_newest_release_stays(world):
    wheels = {key for key in saved_store.keys(world.minio, "weekly/") if key.endswith(".whl")}
    [cell] = receipt_of(world, "kept", "weekly")["cells"]

    assert {key.rpartition("/")[2] for key in wheels} == {file["name"] for file in cell["files"]}
    assert receipt_of(world, "half removed", "weekly")["removal"]["finished"]
    installed = await world.pip_install("torch[device-gfx942]", "weekly")
    assert installed.endswith(f"a{world.run('kept').id % 10**8:08}")


async def test_a_known_good_index_keeps_its_builds_and_takes_new_ones(world):
    def listed(name):
        return [offers(world, f"good/{family}", name) for family in ("gfx94X", "gfx950")]

    assert listed("known good") == [True, False]
    assert listed("taken") == listed("ending") == [True, True]
    shown = await newest_offers(world.db, "acme/wheels", "nightly")
    assert world.run("known good").id in {each.run_id for each in shown}


async def test_an_onward_promotion_ships_once_its_half_tested_run_ends(world):
    suite = await suite_story(world, world.run("suite of unannounced"))
    assert not offers(world, "stable", "unannounced")

    await suite.finish()

    assert offers(world, "stable", "unannounced")
    assert [(world.is_old(each), each.conclusion) for each in suite.checks] == [(True, "success")]


async def test_a_release_that_awaited_a_key_is_signed(world):
    for channel in ("nightly", "stable"):
        name = receipt_of(world, "taken", channel)["id"]
        assert saved_store.keys(world.minio, f"{channel}/_wheelgate/summaries/{name}.json")
