from bot.settings import Settings
from bot.status.cache import Summaries
from bot.work.context import open_database
from tests.support.recorded import builds_of, cell


async def test_a_record_is_summarised_again_after_any_change_and_only_then(database_url):
    worked_out = []

    def summarise(build):
        worked_out.append(build.error)
        return build.error

    async with open_database(Settings({"DATABASE_URL": database_url})) as db:
        [build] = await db.builds.add(*builds_of(cell()))
        summaries = Summaries(db.builds, summarise)
        for error in ("failure ✕", "success ✓"):
            await db.builds.set(build.id, error=error)
            assert await summaries.find() == await summaries.find(channel="fanout") == [error]

    assert worked_out == ["failure ✕", "success ✓"]
