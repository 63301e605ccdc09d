"""A promotion that has begun ends as released or yanked, whatever happens meanwhile."""

import itertools
import os

import pytest

from bot.errors import Refused
from bot.index.audit import audit
from bot.store.urls import open_store
from tests.support.policies import POLICY, adding, changed
from tests.support.recovery import Outage, Witnesses, hold, restart, shown, states, witnesses, yank

RELEASED = Witnesses(offered=True, why="released", audit=[], dashboard="released")
YANKED = Witnesses(offered=False, why="yanked", audit=[], dashboard="yanked")
SMALL = adding(
    "channels.nightly", 'families = ["gfx1151"]', changed('["torch", "torchaudio"]', '["torch"]')
)


@pytest.fixture
def outage(monkeypatch):
    return Outage(monkeypatch)


async def stopped(world, outage, last, ref="release/2.14"):
    """A run that passed, and whose store went down after one of its writes."""
    run = await world.new_ref(ref)
    outage.after(last)
    await run.finish()
    return run


async def recover(world, outage):
    outage.end()
    await world.skip(301)


async def fail_a_rerun(world, run):
    run.cell.job("gfx1151").rerun()
    await run.finish(failing=["gfx1151"])


async def hold_the_channel(world, run):
    await hold(world)


async def delete_the_database(world, run):
    await restart(world, restored=False)


ENDS = {fail_a_rerun: YANKED, hold_the_channel: RELEASED, delete_the_database: RELEASED}


@pytest.mark.parametrize(("blow", "end"), ENDS.items())
async def test_a_promotion_interrupted_after_any_write_ends_in_a_consistent_state(
    idle_world, bucket, outage, blow, end
):
    """The cases share out the write points. With WHEELGATE_EVERY_WRITE set, each tries all."""
    every = "WHEELGATE_EVERY_WRITE" in os.environ
    # The first write only claims the fence, and begins nothing.
    first, step = (2, 1) if every else (2 + list(ENDS).index(blow), len(ENDS))
    world = idle_world
    world.configure(store=bucket.store)
    policy = SMALL.replace("s3://wheels/", bucket.store)
    world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    await world.start_server()
    await (await world.new_ref("release/2.11")).finish()
    for count in itertools.count(first, step):
        run = await stopped(world, outage, count, f"release/2.{11 + count}")
        if not outage.is_on:
            break
        finished = "/receipts/" in outage.written[-1]
        await blow(world, run)
        await recover(world, outage)

        assert await witnesses(world, run) == (RELEASED if finished else end), outage.written
        await hold(world, on=False)
    assert count > 15


@pytest.mark.parametrize(("blow", "end"), ENDS.items())
async def test_a_promotion_interrupted_after_the_torch_page_ends_released_or_yanked(
    world, outage, blow, end
):
    run = await stopped(world, outage, "torch/index.html")
    await blow(world, run)
    await recover(world, outage)

    assert await witnesses(world, run) == end
    assert run.check.conclusion == ("success" if end is RELEASED else "failure")


async def test_hold_audit_and_why_all_report_a_half_done_promotion(world, outage):
    run = await stopped(world, outage, "torch/index.html")
    held = await hold(world)
    await world.stop()
    outage.end()
    host = next(name for name in world.released() if name.startswith("torch-"))

    [finding] = audit(world.policy.channels["nightly"].destination)
    status, why = await world.wheelgate("why", host)

    assert "a hold does not stop it" in held.warnings[0]
    assert "not in the release store yet" in held.warnings[1]
    assert sorted(key.rpartition("/")[2] for key in finding.files) == world.released()
    assert (status, f"Promotion {run.run.id}-" in why, "being published" in why) == (3, True, True)


@pytest.mark.parametrize(
    ("policy", "state"),
    [
        (changed("bypass_tests_for_releases = true", ""), "yanked"),
        (changed("s3://wheels/nightly/", "s3://wheels/other/"), "yanked"),
        (POLICY.replace("channels.nightly", "channels.renamed"), "released"),
        (adding("channels.nightly", "stale_hours = 5"), "released"),
    ],
)
async def test_a_policy_change_makes_a_half_done_promotion_end_released_or_yanked(
    world, outage, policy, state
):
    await stopped(world, outage, "torch/index.html")
    await world.change_policy(policy)
    await recover(world, outage)

    page = (world.stores / "nightly/torch/index.html").read_text()
    assert (await states(world), "data-yanked" in page) == ([state], state == "yanked")


async def test_a_half_done_promotion_waits_for_a_rerun_in_progress(world, outage):
    run = await stopped(world, outage, ".whl.metadata")
    run.cell.job("gfx1151").rerun()
    await recover(world, outage)
    assert [each["state"] for each in (await shown(world))["waiting"]] == ["publishing"]

    await run.finish()
    await world.skip(121)

    assert await witnesses(world, run) == RELEASED


@pytest.mark.parametrize("last", [".whl.metadata", "torch/index.html"])
async def test_keep_released_never_keeps_the_files_of_a_failed_run(idle_world, outage, last):
    world = await idle_world.start(adding("workflows.linux", 'keep_released = ["*"]'))
    failed = await stopped(world, outage, last)
    await fail_a_rerun(world, failed)
    rebuilt = await world.new_ref()
    rebuilt.cell.version = failed.torch_version
    await rebuilt.finish()
    await recover(world, outage)

    assert (await states(world), world.receipts()) == (["conflict", "yanked"], [])
    assert "from a promotion that never finished" in rebuilt.summary


@pytest.mark.parametrize("by_a_person", [False, True])
async def test_a_rebuild_may_reuse_file_names_that_an_interrupted_promotion_never_copied(
    world, outage, by_a_person
):
    failed = await stopped(world, outage, "/drafts/")
    if by_a_person:
        outage.end()
        await yank(world, failed.run.id)
        await hold(world, on=False)
    else:
        await fail_a_rerun(world, failed)
        await recover(world, outage)
    rebuilt = await world.new_ref()
    rebuilt.cell.version = failed.torch_version
    await rebuilt.finish()

    assert await world.pip_install("torch[device-gfx942]") == rebuilt.torch_version


async def test_a_yanked_half_done_promotion_finishes_on_unyank_only_if_its_run_passes(
    world, outage
):
    run = await stopped(world, outage, "torch/index.html")
    outage.end()
    await yank(world, run.run.id)
    assert await witnesses(world, run) == YANKED

    await fail_a_rerun(world, run)
    with pytest.raises(Refused, match="never finished, and cannot now"):
        await yank(world, run.run.id, on=False)

    run.run.rerun_failed()
    await run.finish()
    await yank(world, run.run.id, on=False)
    assert await witnesses(world, run) == RELEASED


async def test_a_half_done_promotion_is_yanked_if_its_staged_files_vanish(world, outage):
    run = await stopped(world, outage, "/drafts/")
    staging = open_store(run.cell.manifest.location)
    staging.delete(staging.walk(""))
    await recover(world, outage)

    assert await witnesses(world, run) == YANKED
    assert "is no longer in" in run.summary
    with pytest.raises(Refused, match=r"cannot now.*is no longer in"):
        await yank(world, run.run.id, on=False)


async def test_an_unreadable_decision_log_stops_only_promotions_that_have_not_begun(world, outage):
    world.tolerates_failures = True
    run = await stopped(world, outage, "torch/index.html")
    (world.stores / "nightly/_wheelgate/decisions.json").write_text("")
    await fail_a_rerun(world, run)
    await recover(world, outage)
    await (await world.new_ref("release/2.15")).finish()
    await world.skip(301)

    assert (await states(world), world.receipts()) == (["queued", "yanked"], [])


async def test_an_unreadable_draft_is_named_and_is_written_anew_once_deleted(world, outage):
    run = await stopped(world, outage, "torch/index.html")
    [draft] = (world.stores / "nightly/_wheelgate/drafts").glob("*.json")
    draft.write_text("")
    await recover(world, outage)
    assert "is unreadable" in run.summary

    draft.unlink()
    await world.skip(301)

    assert await witnesses(world, run) == RELEASED
