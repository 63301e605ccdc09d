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
            assert await summaries.find() == await summaries.find(id=build.id) == [error]

    assert worked_out == ["failure ✕", "success ✓"]


async def test_a_channels_summaries_stay_however_many_other_channels_are_shown(tmp_path):
    worked_out, channels = [], ["a", "b", "c"]

    async with open_database(Settings({"DATABASE_URL": f"sqlite:///{tmp_path}/db"})) as db:
        [build] = builds_of(cell())
        ids = [(name, 10 * place + n) for place, name in enumerate(channels) for n in range(4)]
        await db.builds.add(*(build.replace(id=str(n), run_id=n, channel=name) for name, n in ids))
        summaries = Summaries(db.builds, lambda each: worked_out.append(each.id) or each.id, kept=4)
        for name in channels * 2:
            assert len(await summaries.find(repository=build.repository, channel=name)) == 4

    assert len(worked_out) == 12
