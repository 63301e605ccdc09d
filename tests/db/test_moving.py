"""Moving a repository's data to a name that already has some."""

import time

from bot.db import moving
from bot.db.notes import Kind
from bot.settings import Settings
from bot.work.context import open_database
from bot.work.queue import Wake
from tests.db.test_records import BUILD, PROMOTION
from tests.support.renames import NEW, OLD


async def test_a_rename_keeps_the_new_names_rows_and_other_repositories(database_url):
    async with open_database(Settings({"DATABASE_URL": database_url}), time.time) as db:
        kind, other = Kind("any", type(PROMOTION)), f"{OLD}-tools"
        old = BUILD.replace(repository=OLD, run_id=1)
        await db.builds.add(old, old.replace(id="twin", repository=NEW))
        await db.builds.add(old.replace(id="other", repository=other))
        await db.promotions.add(PROMOTION)
        for scope in (OLD, NEW):
            await db.notes.put(kind, scope, "", PROMOTION.replace(id=scope))
        await db.work.wake(*(Wake(f"run:{name}:1", {"of": name}) for name in (OLD, NEW, other)))

        await db.work.commit(lambda tx: moving.move(tx, OLD, NEW))

        assert {b.id: b.repository for b in await db.builds.find()} == {"twin": NEW, "other": other}
        assert await db.promotions.first(repository=NEW, build_id="twin") == PROMOTION.replace(
            repository=NEW, build_id="twin"
        )
        assert {scope: n.id for scope, n in (await db.notes.by_scope(kind)).items()} == {NEW: NEW}
        assert list((await db.work.begin(f"run:{NEW}:1")).values()) == [{"of": OLD}, {"of": NEW}]
        assert list((await db.work.begin(f"run:{other}:1")).values()) == [{"of": other}]
