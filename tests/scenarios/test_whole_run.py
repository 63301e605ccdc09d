"""A run released cell by cell can still be yanked, unyanked or promoted as a whole."""

import json

import pytest

from bot.errors import Refused
from bot.index.audit import audit
from bot.index.decisions import DECISIONS
from bot.index.ledger import read_yanks
from bot.releases import holds
from bot.releases.model import ChannelStore
from bot.releases.onward.queueing import promote_onward, reconcile_onward
from bot.releases.reconcile import promotions
from bot.releases.yanks import yank_in_store
from bot.store.urls import open_store
from tests.support.onward import start_on_bucket, suite_story
from tests.support.policies import adding, changed
from tests.support.pulls import open_issue, started
from tests.support.recovery import REPOSITORY, decision, hold, restart, yank

BY_CELL = (
    adding("channels.fanout", 'scope = "cell"')
    + """
[channels.stable]
from = "fanout"
families = ["gfx94X", "gfx1151"]
test = ["gfx94X"]
workflows = ["full"]
release = "s3://wheels/stable/"
release_url = "https://wheels.example.com/stable/"

[workflows.full]
file = "full.yml"
platform = "linux"
fan_out = true
test_job = "Full | py {python} | {ref} | {family}"
packages = ["torch"]
inputs = { id = "{id}", matrix = "{matrix}" }
"""
)
SOAKING = adding("channels.stable", "soak_hours = 1", BY_CELL)
REFS = json.dumps([f"release/2.{minor}" for minor in range(11, 24)])
LARGE = changed(
    'python = ["3.12", "3.13"]\nrefs = ["release/2.14"]',
    f'python = ["3.12", "3.13", "3.14"]\nrefs = {REFS}',
    BY_CELL,
)
HOUR = 3600
slow = pytest.mark.slow


async def released_run(world):
    run = await world.fan_out(event="schedule")
    for cell in run.cells:
        cell.play()
    run.run.finish()
    await world.settle(900)
    return run


async def take(world, name):
    done = await promote_onward(world.context, REPOSITORY, str(name), "stable", decision(world))
    await world.settle()
    return done


def suites(world):
    return [run for run in world.repo.runs if "matrix" in run.inputs or "index" in run.inputs]


def yanked(world, channel):
    return read_yanks(open_store(world.policy.channels[channel].release)).yanked_receipts()


async def states(world):
    found = await world.db.promotions.find(channel="stable")
    return {each.cells[0].python: each.state for each in found}


async def test_39_receipts_go_on_with_one_suite_and_are_yanked_by_one_command(idle_world, bucket):
    world = await start_on_bucket(idle_world, bucket, LARGE)
    run = await released_run(world)
    ids = {each.id for each in world.receipts("fanout")}
    onward = {f"{each}-stable" for each in ids}
    assert len(ids) == 39

    status, said = await world.wheelgate("promote", run.run.id, "--to", "stable")
    await world.settle(900)
    assert (status, said.count(": waiting for its tests")) == (3, 39)
    [suite_run] = suites(world)
    assert {x["receipt"] for x in json.loads(suite_run.inputs["matrix"])["include"]} == ids
    suite = await suite_story(world, suite_run)
    for cell in suite.cells:
        cell.play()
    suite_run.finish()
    await world.settle(900)

    taken = world.receipts("stable")
    assert ({each.id for each in taken}, suites(world)) == (onward, [suite_run])
    for each in taken:
        [tested], [cell] = each.suite.cells, each.cells
        assert (tested.python, tested.ref) == (cell.python, cell.ref)
    assert await world.pip_install("torch[device-gfx942]", "stable") == run.cells[-1].version

    assert (await world.wheelgate("yank", run.run.id, "--reason", "Wrong results."))[0] == 0
    await world.settle(900)
    assert (yanked(world, "fanout"), yanked(world, "stable")) == (ids, onward)
    for channel in ("fanout", "stable"):
        with pytest.raises(Refused):
            await world.pip_install("torch", channel)

    assert (await world.wheelgate("unyank", run.run.id))[0] == 0
    assert (yanked(world, "fanout"), yanked(world, "stable")) == (set(), onward)
    assert (await world.wheelgate("unyank", f"{run.run.id}-stable"))[0] == 0
    await world.settle(900)
    assert await world.pip_install("torch[device-gfx942]", "stable") == run.cells[-1].version
    assert audit(world.policy.channels["stable"].destination) == []


async def test_commands_accept_a_run_id_and_a_failed_cell_holds_only_its_own_receipt(idle_world):
    world = await started(idle_world, BY_CELL)
    run, issue = await released_run(world), open_issue(world)
    first, second = world.receipts("fanout")

    await issue.say(f"/wheelgate promote {run.run.id} --to stable", "boss")
    suite = await suite_story(world)
    for cell in suite.cells:
        cell.play(failing=["gfx94X"] if cell.python == "3.13" else [])
    await suite.finish()
    assert await states(world) == {"3.12": "released", "3.13": "testing"}
    await suite.press("Retry failed")
    await suite.finish()
    assert (set((await states(world)).values()), len(suites(world))) == ({"released"}, 1)

    await issue.say(f"/wheelgate yank {first.id} one cell is bad", "boss")
    assert (yanked(world, "fanout"), yanked(world, "stable")) == (
        {first.id},
        {f"{first.id}-stable"},
    )
    said = await issue.say(f"/wheelgate yank {run.run.id} all are", "boss")
    assert all(f"`{each.id}`" in said for each in (first, second))
    assert (len(yanked(world, "fanout")), len(yanked(world, "stable"))) == (2, 2)
    await issue.say(
        f"/wheelgate unyank {run.run.id}\n/wheelgate unyank {run.run.id}-stable", "boss"
    )
    assert yanked(world, "fanout") | yanked(world, "stable") == set()


@slow
@pytest.mark.parametrize("soak_hours", [0, 1])
async def test_cells_released_hours_apart_go_on_by_themselves_with_one_suite(
    idle_world, soak_hours
):
    world = await idle_world.start(changed("hours = 1", f"hours = {soak_hours}", SOAKING))
    run = await world.fan_out(event="schedule")
    run.cells[1].build()
    run.cells[1].job("gfx94X").start()
    run.cells[0].play()
    for _ in range(3):
        await world.skip(HOUR)
    assert (len(world.receipts("fanout")), suites(world)) == (1, [])

    await run.finish()
    await world.skip(HOUR + 301)
    suite = await suite_story(world)
    await restart(world, restored=False)
    await world.skip(HOUR)
    await suite.finish()

    assert (len(world.receipts("stable")), suites(world)) == (2, [suite.run])


@slow
async def test_nothing_goes_on_while_a_new_database_has_only_some_receipts(idle_world, monkeypatch):
    world = await idle_world.start(SOAKING)
    await released_run(world)
    await world.skip(HOUR + 301)
    suite, record = await suite_story(world), promotions._record
    stable = ChannelStore(REPOSITORY, "stable", world.policy.channels["stable"].destination)

    async def record_then_sweep(context, *arguments):
        await record(context, *arguments)
        await reconcile_onward(context, stable)

    monkeypatch.setattr(promotions, "_record", record_then_sweep)
    await restart(world, restored=False)
    await world.skip(HOUR)
    await suite.finish()

    assert (len(world.receipts("stable")), suites(world)) == (2, [suite.run])


@slow
@pytest.mark.parametrize(
    "inputs", ['index = "{index_url}", python = "{python}"', 'index = "{receipt}", m = "{matrix}"']
)
async def test_a_workflow_that_tests_one_receipt_runs_once_for_each(idle_world, inputs):
    policy = changed('matrix = "{matrix}"', inputs, BY_CELL)
    if "{matrix}" not in inputs:
        policy = changed('fan_out = true\ntest_job = "Full', 'test_job = "Full', policy)
    world = await idle_world.start(policy)
    await take(world, (await released_run(world)).run.id)

    for run in suites(world):
        await (await suite_story(world, run)).finish()

    assert (len(suites(world)), len(world.receipts("stable"))) == (2, 2)


@slow
async def test_a_refused_receipt_is_named_and_needs_a_new_suite_when_promoted_later(idle_world):
    world = await idle_world.start(BY_CELL)
    run = await released_run(world)
    bad, good = world.receipts("fanout")
    await hold(world, channel="stable")
    await take(world, run.run.id)
    await yank(world, bad.id)
    await hold(world, on=False, channel="fanout")
    await hold(world, on=False, channel="stable")
    await (await suite_story(world)).finish()

    status, said = await world.wheelgate("promote", run.run.id, "--to", "stable")
    assert (status, f"{good.id}-stable: released" in said) == (1, True)
    assert f"{bad.id}-stable: refused\n  maintainer yanked {bad.id}" in said

    await yank(world, bad.id, on=False)
    await take(world, run.run.id)
    await (await suite_story(world)).finish()
    assert len(world.receipts("stable")) == 2
    for each in world.receipts("stable"):
        assert [x.python for x in each.suite.cells] == [x.python for x in each.cells]


@slow
async def test_cells_outside_the_onward_channels_matrix_are_skipped(idle_world):
    world = await idle_world.start(adding("channels.stable", 'python = ["3.13"]', BY_CELL))

    [promotion] = await take(world, (await released_run(world)).run.id)

    assert (promotion.cells[0].python, await states(world)) == ("3.13", {"3.13": "testing"})


@slow
async def test_without_a_database_a_run_id_yanks_from_the_source_channel_in_any_store_order(
    idle_world,
):
    world = await idle_world.start(changed('workflows = ["full"]\n', "", BY_CELL))
    run = await released_run(world)
    await take(world, run.run.id)
    await world.stop()
    stores = [world.policy.channels[name].destination for name in ("stable", "fanout")]

    yank_in_store(stores, f"{run.run.id}-stable", decision(world), yanked=True)
    assert (len(yanked(world, "fanout")), len(yanked(world, "stable"))) == (0, 2)
    yank_in_store(stores, str(run.run.id), decision(world), yanked=True)

    assert len(yanked(world, "fanout")) == 2
    holds = json.loads((world.stores / "fanout" / DECISIONS).read_text())["records"]
    assert [each["action"] for each in holds] == ["hold"]


@slow
async def test_a_yank_says_that_the_rest_of_the_run_may_yet_ship(idle_world):
    world = await idle_world.start(BY_CELL)
    run = await world.fan_out(event="schedule")
    run.cells[0].play()
    await world.skip(HOUR)

    assert "To stop that, discard the run" in " ".join((await yank(world, run.run.id)).notes)


@slow
async def test_a_cell_that_ships_just_before_the_hold_is_yanked_too(idle_world, monkeypatch):
    world, real = await idle_world.start(BY_CELL), holds.hold
    run = await world.fan_out(event="schedule")
    run.cells[0].play()
    await world.skip(HOUR)

    async def late(*arguments):
        await run.finish()
        return await real(*arguments)

    monkeypatch.setattr(holds, "hold", late)
    await yank(world, run.run.id)

    assert len(yanked(world, "fanout")) == await world.db.promotions.count(is_yanked=True) == 2
