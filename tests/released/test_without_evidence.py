"""Today's server takes over from versions that released runs whose tests left no evidence.

Each version's story.py tells what its runs are.
"""

from tests.released import saved_store
from tests.released.calls import call_beside
from tests.released.old_world import open_old_world
from tests.released.saved import FIRST, SECOND
from tests.support.onward import suite_story
from tests.support.pulls import Thread
from tests.support.receivers import receiving
from tests.support.world import Story

STEP = "run the tests through"


def pages(world, *indexes):
    return [saved_store.read(world.minio, f"{each}/torch/index.html") for each in indexes]


async def states(world, name):
    found = await world.db.promotions.find()
    return {each.channel: each.state for each in found if each.run_id == world.run(name).id}


async def test_an_upgrade_blocks_waiting_builds_without_evidence_and_keeps_released_ones(
    s3, tmp_path
):
    database = f"sqlite:///{tmp_path / 'old.sqlite'}"
    old_world = open_old_world(SECOND, tmp_path, s3, database, evidence=False)
    async with old_world as world, receiving() as receivers:
        receivers.add_to(world)
        indexes = ["nightly", "stable", "good/gfx94X", "good/gfx950"]
        before = pages(world, *indexes)
        await world.upgrade()
        world.offer("nightly", "rocm", "7.1")
        assert await states(world, "held") == {"preview": "held"}
        await Thread(world, world.issue("commands")).say("/wheelgate resume preview", "boss")
        await world.skip(601)

        assert await states(world, "held") == {"preview": "withdrawn"}
        assert await states(world, "waiting") == {"nightly": "withdrawn"}
        assert await states(world, "ending") == {}
        for name in ("held", "waiting", "ending"):
            run = await world.story(world.run(name))
            assert (run.check.conclusion, run.run.attempt) == ("failure", 1)
            assert STEP in run.summary
        assert saved_store.keys(s3, "preview/torch/") == []

        # GitHub delivers old events again, and each run is read again.
        told = list(receivers.accepted["hook"])
        for name in ("taken", "suite of taken", "unannounced", "known good", "discarded"):
            world.run(name).announce("completed")
        await world.skip(601)

        assert pages(world, *indexes) == before
        assert await states(world, "taken") == {"nightly": "released", "stable": "released"}
        assert await states(world, "discarded") == {"preview": "discarded"}
        for name in ("taken", "suite of taken", "unannounced"):
            assert Story(world, world.run(name), []).check.conclusion == "success"
        assert receivers.accepted["hook"] == told

        # A release goes onward by its receipt and by the next channel's own tests.
        await (await suite_story(world, world.run("suite of unannounced"))).finish()
        assert await states(world, "unannounced") == {"nightly": "released", "stable": "released"}

        assert (await call_beside(world, "audit --deep --json")).json["findings"] == []
        assert await world.db.work.failing(at_least=1) == []
        assert all(map(world.is_old, world.repo.runs))

        # A re-run is news.
        run = await world.story(world.run("taken"))
        run.run.rerun(jobs=[run.cell.job("gfx950")])
        await run.finish(failing=["gfx950"])
        assert run.check.conclusion == "failure"
        assert f"a{run.run.id % 10**8:08}-".encode() not in pages(world, "good/gfx950")[0]


async def test_an_upgrade_yanks_only_the_unfinished_promotion_that_lacks_evidence(s3, tmp_path):
    async with open_old_world(SECOND, tmp_path, s3, evidence=False) as world:
        run = world.run("unannounced")
        [receipt] = saved_store.keys(s3, f"nightly/_wheelgate/receipts/{run.id}-")
        s3.client.delete_object(Bucket=saved_store.BUCKET, Key=receipt)
        await world.upgrade()

        assert await states(world, "unannounced") == {"nightly": "yanked"}
        assert STEP in (await world.story(run)).summary
        assert await states(world, "taken") == {"nightly": "released", "stable": "released"}
        assert [page.count(b"data-yanked") for page in pages(world, "nightly", "stable")] == [1, 0]
        assert await world.db.work.failing(at_least=1) == []


async def test_a_yank_and_a_hold_stand_and_a_run_in_flight_is_blocked(s3, tmp_path):
    database = f"sqlite:///{tmp_path / 'old.sqlite'}"
    async with open_old_world(FIRST, tmp_path, s3, database, evidence=False) as world:
        await world.upgrade()
        world.run("yanked").announce("completed")
        run = await world.story(world.run("in flight"))
        await run.finish()

        assert (run.check.conclusion, await states(world, "in flight")) == ("failure", {})
        assert STEP in run.summary
        assert await states(world, "yanked") == {"stable": "released"}
        assert pages(world, "stable")[0].count(b"data-yanked") == 1
        assert await states(world, "held") == {"stable": "held"}
        assert await world.db.work.failing(at_least=1) == []
