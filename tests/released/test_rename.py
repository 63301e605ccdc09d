"""The repository is renamed before the upgrade. The databases of 4b1bd8c have no id of it."""

from bot.releases import holds
from tests.released import saved_store
from tests.released.old_world import open_old_world
from tests.released.saved import FIRST
from tests.support.pulls import Thread
from tests.support.renames import NEW, OLD, rows_naming


async def test_an_upgrade_with_a_repository_rename_moves_every_row_and_finishes_open_work(
    s3, empty_database, tmp_path
):
    async with open_old_world(FIRST, tmp_path, s3, empty_database) as world:
        world.repo.rename(NEW)
        config = f'[repositories."{NEW}"]\nstores = ["{saved_store.STORE}"]\n'
        (world.root / "server.toml").write_text(config)
        await world.upgrade()

        assert await rows_naming(world, OLD) == []
        assert await holds.hold_of(world.db, NEW, "stable")
        assert world.receipts_of(world.run("ending"), "nightly")
        assert world.receipts_of(world.run("held"), "stable") == []

        await Thread(world, world.issue("tracking")).say("/wheelgate resume stable", "boss")

        assert world.receipts_of(world.run("held"), "stable")
        assert await world.db.work.failing(at_least=1) == []
