"""From a new ref to a release, or to the reason that there is none."""

import pytest

from bot.errors import Refused
from tests.support.contract import violations
from tests.support.policies import adding, changed


async def test_a_new_ref_becomes_a_release_that_pip_installs(world):
    run = await world.new_ref("release/2.14")
    assert run.run.inputs["families"] == "gfx94X;gfx1151;gfx906"
    assert run.run.inputs["tested"] == "gfx94X;gfx1151"
    assert run.run.inputs["torch_sha"] == world.source.head("release/2.14").sha
    assert run.check.status == "in_progress"

    await run.finish()

    assert run.check.conclusion == "success"
    assert run.check.output["title"] == "Passed: 2 targets passed, 1 bypassed; 1 cell released"
    assert await world.pip_install("torch[device-gfx1151]") == run.torch_version
    [receipt] = world.receipts()
    assert {t.family: t.outcome for t in receipt.cells[0].targets} == {
        "gfx94X": "passed",
        "gfx1151": "passed",
        "gfx906": "bypassed",
    }
    assert receipt.cells[0].commit == run.cell.manifest.commit != run.run.inputs["torch_sha"]


async def test_one_failed_family_holds_the_whole_cell_until_it_passes(world):
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])

    assert run.check.conclusion == "failure"
    assert "The test of gfx1151 failed in step 'Run PyTorch tests'" in run.summary
    assert world.released() == []

    run.run.rerun_failed()
    await run.finish()

    assert run.check.conclusion == "success"
    assert "passed on try 2" in run.summary
    assert await world.pip_install("torch[device-gfx1151]") == run.torch_version


async def test_all_github_requests_and_responses_match_the_openapi_description(world):
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    run.run.rerun_failed()
    await run.finish()

    assert world.released()
    assert violations(world.github) == []


async def test_the_check_fails_at_the_first_failed_job_while_the_run_continues(world):
    run = await world.new_ref()
    run.cell.build()
    run.cell.job("gfx94X").start()
    run.cell.test("gfx1151", "failure")
    await world.settle()

    assert run.run.status == "in_progress"
    assert (run.check.conclusion, run.check.output["title"]) == ("failure", "Blocked by gfx1151")


async def test_a_green_run_whose_tests_were_skipped_fails_its_check(world):
    run = await world.new_ref()
    run.cell.build()
    run.run.add_job("Test | ${{ matrix.family }} | ${{ matrix.runner }}").finish("skipped")
    run.run.finish()
    await world.settle()

    assert (run.run.conclusion, run.check.conclusion) == ("success", "failure")
    assert f"gfx1151 has no test job in run {run.run.id}" in run.summary
    assert "matrix.family" in run.check.output["text"]
    assert world.released() == []


@pytest.mark.slow
async def test_no_verdict_is_given_while_a_page_of_the_job_list_fails_to_load(world):
    run = await world.new_ref()
    for number in range(120):
        run.run.add_job(f"Lint {number}")
    world.github.faults.fail("GET", "*/jobs", 502, times=1000, query={"page": "2"})
    await run.finish(failing=["gfx1151"])

    assert (run.check.conclusion, world.released()) == (None, [])

    world.github.faults.clear()
    await world.skip(200)

    assert (run.check.conclusion, world.released()) == ("failure", [])


async def test_a_job_in_the_queue_for_a_day_is_waiting_not_failed(world):
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    run.cell.job("gfx1151")
    await world.skip(23 * 3600)
    await world.skip(301)

    assert run.check.conclusion is None
    assert "gfx1151 is waiting for a runner" in run.check.output["text"]


@pytest.mark.parametrize("disturbance", [{"repeat": 1, "shuffle": True}, {"drop": 1}])
async def test_repeated_shuffled_or_lost_events_end_in_one_release(world, disturbance):
    run = await world.new_ref()
    world.github.webhooks.disturb(**disturbance)
    await run.finish()
    await world.skip(301)

    assert len(world.receipts()) == 1
    assert [check.conclusion for check in run.checks] == ["success"]


async def test_a_late_event_does_not_reopen_a_verdict(world):
    run = await world.new_ref()
    await run.finish()
    writes = run.check.writes
    for delivery in list(world.github.webhooks.log):
        if delivery.event in ("workflow_job", "workflow_run") and delivery.action != "completed":
            world.github.webhooks.send(delivery.event, delivery.payload)
    await world.skip(301)

    assert [(check.conclusion, check.writes) for check in run.checks] == [("success", writes)]
    assert len(world.receipts()) == 1


async def test_an_event_alone_never_passes_a_target(world):
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    run.cell.job("gfx1151").start()
    told = world.github.webhooks.log[-1].payload
    told["action"] = "completed"
    told["workflow_job"] |= {
        "status": "completed",
        "conclusion": "success",
        "steps": [{"name": n, "conclusion": c} for n, c in run.cell.steps("success").items()],
    }
    world.github.webhooks.send("workflow_job", told)
    await world.skip(301)

    assert (run.check.conclusion, world.released()) == (None, [])


async def test_one_blocked_cell_holds_a_fan_out_run(world):
    run = await world.fan_out()
    run.cells[1].build("failure")
    await run.finish()

    assert run.check.output["title"] == "Blocked: 1 of 2 cells, by the build"
    assert world.released("fanout") == []


async def test_with_cell_scope_the_green_cell_ships(idle_world):
    world = await idle_world.start(adding("channels.fanout", 'scope = "cell"'))
    run = await world.fan_out()
    run.cells[1].build("failure")
    await run.finish()

    assert await world.pip_install("torch", "fanout", python="3.12") == run.torch_version
    with pytest.raises(Refused):
        await world.pip_install("torch", "fanout", python="3.13")


async def test_a_whole_fan_out_run_ships_under_one_receipt(world):
    run = await world.fan_out()
    await run.finish()

    [receipt] = world.receipts("fanout")
    assert [cell.python for cell in receipt.cells] == ["3.12", "3.13"]


async def test_two_runs_that_each_passed_half_ship_nothing(world):
    for failing in ("gfx94X", "gfx1151"):
        await (await world.new_ref()).finish(failing=[failing])

    assert len(world.repo.runs) == 2
    assert world.released() == []


async def test_a_run_is_held_to_the_policy_that_it_started_under(world):
    run = await world.new_ref()
    await world.change_policy(adding("channels.nightly", 'families = ["gfx94X"]'))
    await run.finish(failing=["gfx1151"])

    assert (run.check.conclusion, world.released()) == ("failure", [])


async def test_a_policy_may_touch_only_its_stores(world):
    allowed = world.localise(changed('python = ["3.12"]', 'python = ["3.11"]'))
    world.push_policy(allowed.replace("/stores/nightly/", "/stores-of-others/"))
    await world.settle()
    run = await world.new_ref()

    assert run.run.inputs["python"] == "3.12"
