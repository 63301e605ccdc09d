"""Runs that follow a build or a promotion."""

import aiohttp
import pytest

from bot.builds.model import verdict_of
from bot.errors import Refused
from bot.releases import approval
from bot.releases.model import Decision
from tests.support.policies import adding

FOLLOW_UPS = """
[[channels.CHANNEL.follow_ups]]
name = "full"
file = "full.yml"
families = ["gfx94X"]
inputs = { family = "{family}", version = "{version}", index = "{index_url}" }

[[channels.CHANNEL.follow_ups]]
name = "untested"
file = "full.yml"
after = "promotion"
only_bypassed = true
inputs = { family = "{family}", version = "{version}", index = "{index_url}" }
"""


async def start(idle_world, channel):
    idle_world.repo.add_workflow("full.yml", ["family", "version", "index"])
    policy = adding("channels.fanout", 'staging_url = "https://wheels.example.com/staging/"')
    return await idle_world.start(policy + FOLLOW_UPS.replace("CHANNEL", channel))


def followers(world):
    return [run for run in world.repo.runs if run.workflow.file == "full.yml"]


async def test_follow_ups_get_the_builds_versions_once_and_gate_nothing(idle_world):
    world = await start(idle_world, "nightly")
    run = await world.new_ref()
    run.cell.build()
    await world.settle()
    [full] = followers(world)
    index = run.cell.manifest.index_url
    assert full.inputs == {"family": "gfx94X", "version": run.torch_version, "index": index}

    full.add_job("Full tests").finish("failure")
    full.finish()
    await run.finish()
    await world.skip(301)

    _, untested = followers(world)
    assert untested.inputs["family"] == "gfx906"
    assert untested.inputs["index"] == world.policy.channels["nightly"].release_url
    assert (run.check.conclusion, len(world.receipts()), full.attempt) == ("success", 1, 1)
    check = world.repo.check("wheelgate / nightly / linux py3.12 release/2.14 / full gfx94X")
    assert check.conclusion == "failure"
    assert verdict_of(await world.db.runs.first(run_id=full.id)) is None
    for path in ("/", f"/r/acme/wheels/runs/{run.run.id}"):
        async with aiohttp.request("GET", world.server.url + path) as page:
            assert f'/runs/{full.id}">linux py3.12 release/2.14 / full gfx94X' in await page.text()
    decision = Decision(actor="ann", reason="Try.", at=world.context.now())
    with pytest.raises(Refused):
        await approval.promote(world.context, "acme/wheels", full.id, decision)


async def test_follow_ups_skip_only_the_failed_cell_and_never_start_for_an_untrusted_run(
    idle_world,
):
    world = await start(idle_world, "fanout")
    await (await world.fan_out(event="workflow_dispatch", actor="eve")).finish()
    assert followers(world) == []

    run = await world.fan_out()
    run.cells[0].build("failure")
    await run.finish()

    assert [each.inputs["version"] for each in followers(world)] == [run.cells[1].version]
