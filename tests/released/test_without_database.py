"""Today's server starts on an empty database, with the stores and checks that 2de6d4b wrote."""

from tests.released import saved_store, views
from tests.released.calls import call_beside
from tests.released.old_world import open_old_world
from tests.released.saved import SECOND
from tests.support.pulls import Thread


async def test_an_empty_database_is_rebuilt_from_the_old_checks_and_stores(s3, tmp_path):
    async with open_old_world(SECOND, tmp_path, s3) as world:
        await world.upgrade()
        status = (await views.status_json(world))["repositories"]["acme/wheels"]["channels"]
        assert status["preview"]["hold"]["reason"] == "The driver is being updated"

        # Its check's copy says that it was asked for with one family, so it passes and never ships.
        narrowed = await world.story(world.run("narrowed"))
        narrowed.cell.families = ["gfx94X"]
        await narrowed.finish()
        assert [(world.is_old(c), c.conclusion) for c in narrowed.checks] == [(True, "success")]
        assert world.receipts_of(narrowed.run, "nightly") == []

        thread = Thread(world, world.issue("commands"))
        await thread.say("/wheelgate resume preview", "boss")
        assert len(world.receipts_of(world.run("held"), "preview")) == 1
        assert world.receipts_of(world.run("discarded"), "preview") == []

        [taken] = world.receipts_of(world.run("taken"), "nightly")
        await thread.say(f"/wheelgate yank {taken['id']} Crashes", "boss")
        assert saved_store.read(s3, "stable/torch/index.html").count(b"data-yanked") == 1

        assert world.receipts_of(world.run("half removed"), "weekly")[0]["removal"]["finished"]
        assert (await call_beside(world, "audit --json")).json["findings"] == []
        assert await world.db.work.failing(at_least=1) == []
