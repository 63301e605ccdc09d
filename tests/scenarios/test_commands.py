"""Every command, allowed and refused."""

import pytest

from bot.releases import holds
from handlers.commands.table import COMMANDS
from tests.support.contract import violations
from tests.support.policies import changed
from tests.support.pulls import PRESUBMIT, open_issue, open_pull, started, steady


@pytest.fixture
async def world(idle_world):
    return await started(idle_world)


async def talk(thread, *lines, user="dev"):
    return steady("\n\n".join([await thread.say(f"/wheelgate {line}", user) for line in lines]))


async def test_anyone_may_ask_for_help_status_and_plan(world, snapshot):
    pull = await open_pull(world)
    lines = ["help", "status", "plan", "plan nightly", "plan ref=a/b 3.12 3.13", "plan fanout"]

    assert await talk(pull, *lines, user="stranger") == snapshot
    assert len(world.repo.runs) == 1


async def test_each_command_is_refused_below_its_role_and_changes_nothing(idle_world, snapshot):
    roles = '[commands]\nhelp = "triage"\nstatus = "triage"\nplan = "triage"\n'
    world = await started(idle_world, PRESUBMIT + roles)
    pull = await open_pull(world)
    before = len(world.github.calls)

    assert await talk(pull, *COMMANDS, user="stranger") == snapshot
    assert await talk(pull, "hold nightly", "promote 1", user="dev") == snapshot
    writes = {c.path.rpartition("/")[2] for c in world.github.calls[before:] if c.method != "GET"}
    assert writes == {"comments", "reactions"}
    assert await holds.hold_of(world.db, "acme/wheels", "nightly") is None


async def test_permission_is_read_live_and_a_custom_role_counts_as_its_base(world):
    issue = open_issue(world)
    world.repo.add_collaborator("dev", "maintain")
    assert "is on hold" in await issue.say("/wheelgate hold nightly")

    world.repo.add_collaborator("dev", "release-admin", permission="write")
    assert "dev has write" in await issue.say("/wheelgate resume nightly")


async def test_a_retry_waits_for_the_runs_end_and_rebuilds_nothing(world, snapshot):
    pull = await open_pull(world)
    cell = await world.pipeline(pull.runs[0])
    cell.build()
    cell.job("gfx94X").start()
    cell.test("gfx1151", "failure")
    await world.settle()

    assert await talk(pull, "retry gfx94X", "retry gfx1511", "retry GFX1151, please") == snapshot
    assert cell.run.attempt == 1
    cell.test("gfx94X", "failure")
    cell.run.finish()
    await world.settle()
    assert [job.name for job in cell.run.jobs if job.status == "queued"] == ["Test | gfx1151"]

    await pull.finish()
    assert await talk(pull, "retry") == snapshot
    await pull.finish()
    assert pull.check.conclusion == "success"
    assert len(world.repo.runs) == 1


async def test_retrying_one_family_names_the_failure_that_it_does_not_retry(idle_world, snapshot):
    refs = 'refs = ["release/2.12", "release/2.13", "release/2.14"]\nfamilies'
    world = await started(idle_world, changed('refs = ["release/2.14"]\nfamilies', refs, PRESUBMIT))
    pull = await open_pull(world)
    early = await talk(pull, "retry")
    await pull.finish(failing=["gfx94X"], run=0)
    await pull.finish(failing=["gfx1151"], run=1)

    assert [early, await talk(pull, "retry gfx1151", "build nightly")] == snapshot


async def test_commands_about_an_untracked_run_do_not_start_tracking_it(idle_world):
    old = idle_world.repo.start_run("release.yml")
    old.finish()
    idle_world.clock.advance(5)
    issue = open_issue(await started(idle_world))

    for command in ("status", "retry", "cancel"):
        assert "follows no run" in await issue.say(f"/wheelgate {command} {old.id}")
    assert await idle_world.db.builds.count() == 0


async def test_a_cancelled_build_fails_the_check_until_someone_builds_again(world, snapshot):
    pull = await open_pull(world)

    assert await talk(pull, "build", "cancel", "cancel") == snapshot
    assert [run.conclusion for run in pull.runs] == ["cancelled"]
    assert pull.check.conclusion == "failure"

    await pull.say("/wheelgate build")
    assert pull.check.status == "in_progress"


async def test_text_that_only_looks_like_a_command_does_nothing(world, snapshot):
    issue, command = open_issue(world), "/wheelgate hold nightly"
    for text in (f"```\n{command}\n```", f"> {command}", f"Try `{command}`"):
        issue.issue.comment("boss", text)
    issue.issue.comment("boss", "Hello").edit(command)
    world.repo.add_collaborator("helper[bot]", "admin")
    issue.issue.comment("helper[bot]", command)
    await world.settle()
    assert issue.replies == []

    lines = ["hodl nightly", "hold nighty", "hold presubmit", "build nightly ref=$(id)", "retry"]
    lines += ["@everyone | <b>#1", "promote", "status 404", "build " + "x" * 2000]
    assert await talk(issue, *lines, user="boss") == snapshot
    assert await holds.hold_of(world.db, "acme/wheels", "nightly") is None
    assert world.repo.runs == []


async def test_a_command_runs_once_despite_duplicate_webhooks_and_lost_responses(world):
    pull = await open_pull(world, {"README.md": "Hello"})
    world.github.faults.fail("POST", "*/comments", after=True)
    world.github.faults.fail("POST", "*/reactions")
    world.github.webhooks.disturb(repeat=1)
    comment = pull.issue.comment("dev", "/wheelgate build channel=presubmit")
    await world.skip(10)
    await world.skip(10)
    await pull.finish()
    comment.announce("created", "dev")
    await world.settle()

    assert (len(pull.replies), comment.reactions, len(pull.runs)) == (1, ["+1"], 1)

    await pull.say("/wheelgate build presubmit")
    world.github.faults.fail("POST", "*/cancel", after=True)
    pull.issue.comment("dev", "/wheelgate cancel")
    await world.skip(10)
    assert ["Cancelled for commit" in reply for reply in pull.replies] == [False, False, True]


async def test_a_command_that_hits_an_outage_gets_a_reply_and_blocks_no_later_command(idle_world):
    newest = 'origin = { newest = "rocm", index = "https://wheels.example.com/none/" }'
    policy = changed('origin = "https://example.com/pytorch.git"', newest, PRESUBMIT)
    world = await started(idle_world, policy)
    issue = open_issue(world)
    issue.issue.comment("dev", "/wheelgate build presubmit")
    await world.settle()
    issue.issue.comment("boss", "/wheelgate hold nightly")
    for _ in range(5):
        await world.skip(20)

    assert ["Not finished" in reply for reply in issue.replies] == [True, False]


async def test_commands_in_one_comment_run_in_order_up_to_a_refusal(world, snapshot):
    text = "\r\n/WheelGate  HOLD  Nightly \u201cbad driver\u201d\r\n/wheelgate status\r\n"
    text += "/wheelgate yank\r\n/wheelgate resume nightly\r\nThanks"

    assert steady(await open_issue(world).say(text, "boss")) == snapshot
    assert (await holds.hold_of(world.db, "acme/wheels", "nightly")).reason == "bad driver"


async def test_a_release_is_held_resumed_yanked_and_unyanked_on_its_tracking_issue(world, snapshot):
    marker = "<!-- wheelgate:tracking nightly -->"
    forged = open_issue(world, body=marker)
    assert "Name a channel" in await forged.say("/wheelgate hold", "boss")

    issue = open_issue(world, world.github.bot_login, body=marker)
    said = [await talk(issue, "hold until the driver is fixed", user="boss")]
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    said.append(await talk(issue, f"promote {run.run.id}", "retry", user="boss"))
    await run.finish()
    assert world.released() == []

    said.append(await talk(issue, "status", "resume", "resume", user="boss"))
    assert world.released()
    page = world.stores / "nightly/torch/index.html"

    yanks = [f"yank {run.run.id}", f"yank {run.run.id} wrong results", "status"]
    said.append(await talk(issue, *yanks, user="boss"))
    assert "data-yanked" in page.read_text()

    said.append(await talk(issue, f"unyank {world.receipts()[0].id}", user="boss"))
    assert "data-yanked" not in page.read_text()
    assert "\n\n".join(said) == snapshot
    assert violations(world.github) == []


async def test_a_build_command_ships_only_if_it_does_not_alter_the_channels_matrix(world, snapshot):
    await (await world.new_ref()).finish(failing=["gfx1151"])
    issue = open_issue(world)

    lines = ["build channel=nightly gfx94X", "build channel=nightly python=3.9"]
    assert await talk(issue, *lines) == snapshot
    for run in world.repo.runs[1:]:
        await (await world.story(run)).finish()
    assert world.released() == []

    await issue.say("/wheelgate build channel=nightly")
    await (await world.story(world.repo.runs[-1])).finish()
    assert world.released()


async def test_promote_approves_a_run_that_nobody_trusted_started(world, snapshot):
    run = await world.fan_out(event="workflow_dispatch", actor="dev")
    await run.finish()
    await run.press("Promote", "dev")
    answer = world.repo.check("wheelgate button")
    assert answer.output["title"] == "Refused: promote by dev"
    tracking = open_issue(world, world.github.bot_login, body="<!-- wheelgate:tracking fanout -->")
    for another in ("run 999", "#999", "the other one, 999"):
        assert "**Refused.**" in await tracking.say(f"/wheelgate promote {another}", "boss")
    assert world.released("fanout") == []

    assert (
        await talk(open_issue(world), f"promote {run.run.id} looks fine", user="boss") == snapshot
    )
    assert world.released("fanout")


async def test_check_buttons_and_githubs_rerun_work_on_a_run_without_a_pull_request(world):
    run = await world.fan_out(event="workflow_dispatch", actor="dev")
    await run.finish(failing=["gfx1151"])
    await run.press("Retry failed", "tri")
    run.check.rerequest("tri")
    await world.settle()
    assert run.run.attempt == 1

    presses = (lambda: run.check.rerequest("dev"), lambda: run.check.suite.rerequest("dev"))
    for attempt, press in enumerate(presses, 2):
        press()
        await world.settle()
        assert run.run.attempt == attempt
        await run.finish(failing=["gfx1151"])
    await run.press("Retry failed", "dev")
    await run.finish()
    await run.press("Promote", "boss")

    assert world.released("fanout")
