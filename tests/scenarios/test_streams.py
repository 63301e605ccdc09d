"""Channels that share a workflow, and bypasses that end."""

from datetime import UTC, datetime, timedelta

from bot.builds.adopt import unclaimed_runs
from tests.support.policies import POLICY, adding, changed
from tests.support.recovery import REPOSITORY, hold, states

NIGHTLY = adding("channels.fanout", 'run_name = "Release (*, nightly, *)"')
STREAMS = f"""{NIGHTLY}
[channels.dev]
observe = ["schedule"]
run_name = "Release (*, dev, *)"
workflows = ["fanout"]
python = ["3.12", "3.13"]
refs = ["release/2.14"]
staging = "s3://wheels/staging/"
release = "s3://wheels/dev/"
"""


async def test_a_run_ships_to_the_one_channel_whose_run_name_fits(idle_world):
    world = await idle_world.start(STREAMS)

    for stream in ("dev", "weekly", "dev, x, nightly"):
        await (await world.fan_out(title=f"Release (all, {stream}, 7.1)")).finish()
    world.github.webhook_url, url = None, world.github.webhook_url
    await (await world.fan_out(title="Release")).finish()
    world.github.webhook_url = url
    await world.skip(3600)

    assert (len(world.receipts("dev")), world.released("fanout")) == (1, [])
    assert [each.reason for each in await unclaimed_runs(world.db, REPOSITORY)] == [
        "Its title does not fit the run_name of fanout or dev.",
        "Its title fits the run_name of fanout and dev. One must.",
        "Its title does not fit the run_name of fanout or dev.",
    ]


async def test_a_held_run_is_refused_once_the_policy_gives_its_run_name_to_another_channel(world):
    await hold(world, channel="fanout")
    await (await world.fan_out(title="Release (all, dev, 7.1)")).finish()

    await world.change_policy(STREAMS)
    await hold(world, on=False, channel="fanout")

    assert (await states(world), world.released("fanout")) == (["refused"], [])


async def test_a_receipt_shows_a_bypass_and_nothing_ships_under_it_after_its_end(idle_world):
    until = datetime.now(UTC).date() + timedelta(days=1)
    bypass = f'releases = {{ reason = "The pool is down", until = {until} }}'
    world = await idle_world.start(changed("releases = true", bypass, POLICY))
    await (await world.new_ref()).finish()
    await hold(world)
    waiting = await world.new_ref()
    await waiting.finish()

    await world.skip(2 * 86400)
    await hold(world, on=False)

    [receipt] = world.receipts()
    [target] = (each for each in receipt.cells[0].targets if each.outcome == "bypassed")
    assert (target.bypass_reason, target.bypass_until) == ("The pool is down", until)
    assert await states(world) == ["refused", "released"]
    assert f"ended on {until}" in waiting.summary.replace("\\", "")
