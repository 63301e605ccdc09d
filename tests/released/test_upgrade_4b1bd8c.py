"""Today's server opens the databases of 4b1bd8c, and finishes the work in them.

4b1bd8c/story.py tells what each run is. One server per database serves all these tests, in any
order, so each keeps to runs of its own.
"""

import pytest
import pytest_asyncio

from tests.released import saved_store, views
from tests.released.calls import fetch
from tests.released.growth import lost_values
from tests.released.old_world import open_old_world
from tests.released.saved import FIRST
from tests.support.pulls import Thread
from tests.support.simulation import break_runner

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(s3, empty_database, tmp_path_factory):
    async with open_old_world(FIRST, tmp_path_factory.mktemp("world"), s3, empty_database) as world:
        await world.upgrade()
        # As things stand before any test has moved them.
        world.status = await views.status_json(world)
        world.tracking_text = world.issue("tracking").body
        world.new_runs = [run for run in world.repo.runs if not world.is_old(run)]
        yield world
        assert "\nwheelgate_work_failing 0.0\n" in (await fetch(world, "/metrics")).text


def checks_of(run):
    return [check for check in run.repo.checks if check.details_url == run.html_url]


def replies(world, name):
    return Thread(world, world.issue(name)).replies


async def say(world, text):
    return await Thread(world, world.issue("tracking")).say(text, "boss")


# What is shown


async def test_status_json_keeps_the_values_that_it_had_before_the_upgrade(world):
    assert lost_values(FIRST.read_json("shown/status.json"), world.status) == []


async def test_the_dashboard_opens_each_old_run(world):
    pages = await views.open_pages(world)

    assert set(pages.values()) == {200}
    assert {f"/r/acme/wheels/runs/{world.run(name).id}" for name in ("flaked", "held")} <= set(
        pages
    )


async def test_search_finds_each_old_release(world):
    old = [
        r for run in world.repo.runs if world.is_old(run) for r in world.receipts_of(run, "nightly")
    ]

    assert {await views.is_found_by_search(world, receipt) for receipt in old} == {True}


async def test_the_tracking_issue_is_kept_up_and_no_other_is_opened(world):
    own = [each for each in world.repo.issues.values() if each.author == world.github.bot_login]

    assert own == [world.issue("tracking")]
    assert world.receipts_of(world.run("ending"), "nightly")[0]["id"] in world.tracking_text


# Promotions


async def test_a_hold_stands_until_it_is_resumed_and_then_the_build_ships(world):
    run = await world.story(world.run("held"))
    await world.skip(121)
    assert world.receipts_of(run.run, "stable") == []

    await say(world, "/wheelgate resume stable")

    assert await world.pip_install("torch[device-gfx942]", "stable") == run.torch_version
    assert [(world.is_old(each), each.conclusion) for each in run.checks] == [(True, "success")]


async def test_a_waiting_promotion_ships_on_its_timer_once_its_dependency_appears(world):
    run = await world.story(world.run("waiting"))
    assert world.receipts_of(run.run, "preview") == []

    world.offer("preview", "rocm", "7.1")
    await world.skip(121)

    assert len(world.receipts_of(run.run, "preview")) == 1
    assert run.torch_version in saved_store.read(world.minio, "preview/torch/index.html").decode()


# Runs


async def test_a_run_in_flight_ships_with_its_one_check(world):
    run = await world.story(world.run("in flight"))
    assert world.receipts_of(run.run, "nightly") == []

    await run.finish()

    [receipt] = world.receipts_of(run.run, "nightly")
    assert [(world.is_old(each), each.conclusion) for each in run.checks] == [(True, "success")]
    assert receipt["id"] in run.summary


async def test_an_old_button_retries_a_blocked_run_whose_manifest_github_has_dropped(world):
    run = await world.story(world.run("blocked"))
    assert run.run.attempt == 2
    assert [each.name for each in run.run.artifacts] == ["wheelgate-evidence-gfx94X-2"]

    await run.press("Retry failed", "dev")
    await run.finish()

    [receipt] = world.receipts_of(run.run, "nightly")
    assert receipt["retries"] == [
        "Attempt 2 re-ran 'Test | gfx94X' (infrastructure, lost its runner).",
        "Attempt 3 re-ran 'Test | gfx950' (asked by dev).",
    ]


async def test_a_follow_up_ends_in_its_own_check_and_is_never_promoted(world):
    run = world.run("follow-up")
    run.add_job("Full tests").finish()
    run.finish()
    await world.settle()

    [check] = checks_of(run)
    assert (world.is_old(check), check.status) == (True, "completed")
    assert world.receipts_of(run, "nightly") == []


# Pull requests


async def test_a_pull_requests_checks_are_updated_and_not_made_again(world):
    pull = Thread(world, world.issue("half tested"))
    assert pull.checks["wheelgate"] is None

    await pull.finish()

    checks = [check for check in world.repo.checks if check.head_sha == pull.sha]
    assert [(each.name, world.is_old(each), each.conclusion) for each in checks] == [
        ("wheelgate", True, "success"),
        ("wheelgate / gfx94X", True, "success"),
        ("wheelgate / gfx950", True, "success"),
    ]
    assert len(pull.runs) == 1


async def test_a_pull_request_that_moved_meanwhile_has_its_old_run_replaced_at_once(world):
    pull = Thread(world, world.issue("pushed"))

    assert world.run("old head") in world.cancelled_at_start
    assert [run.status for run in pull.runs] == ["queued"]


async def test_a_merge_group_that_went_meanwhile_has_its_run_cancelled_at_once(world):
    assert world.run("merge group") in world.cancelled_at_start


# Pending work


async def test_only_the_builds_that_commands_had_asked_for_are_dispatched(world):
    builds = [run.inputs for run in world.new_runs if run.workflow.file != "presubmit.yml"]

    assert sorted((inputs["ref"], inputs["families"]) for inputs in builds) == [
        ("release/2.11", "gfx94X"),
        ("release/2.12", "gfx94X;gfx950;gfx906"),
    ]


async def test_a_dispatch_whose_answer_was_lost_finds_its_run_and_ships(world):
    run = await world.story(world.run("unconfirmed"))
    await run.finish()

    assert len(world.receipts_of(run.run, "nightly")) == 1
    assert [each.conclusion for each in run.checks] == ["success"]


async def test_a_run_whose_last_deliveries_were_not_handled_has_shipped(world):
    run = world.run("ending")

    assert len(world.receipts_of(run, "nightly")) == 1
    assert [(world.is_old(each), each.conclusion) for each in checks_of(run)] == [(True, "success")]


@pytest.mark.parametrize("name", ["retry", "build", "unread"])
async def test_an_unfinished_command_has_one_reply_and_one_reaction(world, name):
    command, *answers = world.issue(name).comments

    assert [each.author for each in answers] == [world.github.bot_login]
    assert command.reactions == ["+1"]


async def test_an_interrupted_command_resumes_on_the_run_that_it_had_chosen(world):
    chosen = world.run("to retry")

    assert f"{chosen.id}" in replies(world, "retry")[0]
    assert (chosen.attempt, world.run("in flight").attempt) == (2, 1)
    assert [job.name for job in chosen.jobs if job.status == "queued"] == ["Test | gfx950"]


async def test_a_command_that_was_answered_is_not_run_again_when_it_is_delivered_again(world):
    issue = world.issue("tracking")
    [yank] = [each for each in issue.comments if each.body.startswith("/wheelgate yank")]
    before = list(issue.comments)

    yank.announce("created", yank.author)
    await world.settle()

    assert issue.comments == before


# History


async def test_a_cause_and_a_test_that_flaked_before_are_called_flaky(world):
    run = await world.new_ref("release/2.10")
    run.cell.build()
    run.cell.test("gfx94X", "failure")
    proof = run.cell.evidence("gfx950", {"test_conv": "Mismatch of 0.4"})
    run.cell.test("gfx950", "failure", evidence=proof)
    await run.finish()

    causes = [line for line in run.summary.splitlines() if "**flaky**" in line]
    earlier = f"in run {world.run('flaked').id} of 2024-03-04"
    assert sorted(("test_conv" in line, earlier in line) for line in causes) == [
        (False, True),
        (True, True),
    ]


async def test_the_days_retry_budget_stays_spent(world):
    run = await world.new_ref("release/2.16")
    run.cell.build()
    break_runner(run.cell.job("gfx94X"), "lost")
    await run.finish()

    assert run.run.attempt == 1
    assert "(1) is used up" in run.summary


async def test_a_name_that_was_released_is_warned_about_as_soon_as_it_is_staged(world):
    released = world.run("fan-out")
    [receipt] = world.receipts_of(released, "fanout")
    run = await world.fan_out()
    run.cells[0].version = receipt["cells"][0]["files"][0]["name"].split("-")[1]
    run.cells[0].build()
    await world.settle()

    assert f"run {released.id} already released" in run.summary
