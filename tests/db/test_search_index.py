"""The index that finds releases by a file's name, version or hash."""

import hashlib
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from bot.releases.model import Promotion
from bot.wheels.receipt import CellRecord, Receipt, ReleasedFile
from bot.wheels.search import key_of
from tests.db.test_migrations import opened

START, OURS = datetime(2026, 1, 1, tzinfo=UTC), ["acme/wheels"]


def digest(name):
    return hashlib.sha256(name.encode()).hexdigest()


def wheel(night):
    return f"torch-2.14.0+{night}-cp312-cp312-linux_x86_64.whl"


def release(night, repository="acme/wheels"):
    names, at = (wheel(night), "triton-3.0-py3-none-any.whl"), START + timedelta(days=night)
    files = [ReleasedFile(name=name, url=name, size=1, sha256=digest(name)) for name in names]
    axes = {"platform": "linux", "python": "3.12", "ref": "main"}
    cell = CellRecord(**axes, commit=None, builds=(), targets=(), files=files)
    common = {"id": str(night), "repository": repository, "channel": "nightly", "run_id": night}
    texts = ["workflow", "run_url", "head_sha", "policy_sha256", "current_policy_sha256"]
    unused = dict.fromkeys([*texts, "actor", "reason"], "")
    receipt = Receipt(**common, **unused, run_attempt=1, promoted_at=at, cells=[cell])
    queued = Promotion(**common, build_id="b", store="s", cells=(), state="queued", created_at=at)
    return queued.as_released(receipt)


async def found(db, query, repositories=OURS):
    return [
        promotion.id for promotion in await db.promotions.search(key_of(query), repositories, 2)
    ]


async def test_a_search_gives_the_latest_releases_of_the_given_repositories(database_url):
    async with opened(database_url) as db:
        hidden = [release(night, "acme/secret") for night in (4, 5)]
        await db.promotions.add(release(1), release(2), *hidden)
        await db.promotions.add(release(3).replace(state="publishing", receipt=None))
        assert await found(db, "2.14") == ["2", "1"]

        await db.promotions.change("3", lambda begun: begun.as_released(release(3).receipt))

        assert await found(db, "triton==3") == ["3", "2"]
        assert await found(db, digest(wheel(1))) == await found(db, wheel(1)) == ["1"]
        assert await found(db, wheel(4)) == await found(db, "2.14", []) == []


async def test_the_migration_indexes_earlier_releases(database_url):
    async with opened(database_url) as db:
        await db.promotions.add(release(1), release(2).replace(state="queued", receipt=None))
        for statement in ("DROP TABLE app_search", "UPDATE app_version SET version_num = '0006'"):
            await db.connections.write(lambda tx, sql=statement: tx.execute(sa.text(sql)))

    async with opened(database_url) as db:
        assert await found(db, "torch==2.14.0") == await found(db, digest(wheel(1))) == ["1"]


async def test_a_search_takes_no_more_steps_after_a_year(tmp_path):
    async def steps(db):
        counted = []

        def count(connection, *_):
            connection.connection.set_progress_handler(lambda: counted.append(1), 1)

        sa.event.listen(sa.Engine, "before_cursor_execute", count)
        try:
            for query in (wheel(1), digest(wheel(1)), "2.14", "triton==3.0"):
                assert await found(db, query)
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", count)
        return len(counted)

    async with opened(f"sqlite:///{tmp_path / 'wheelgate.sqlite'}") as db:
        await db.promotions.add(*map(release, range(5)))
        first = await steps(db)
        await db.promotions.add(*map(release, range(5, 365)))

        assert 0 < await steps(db) < 1.2 * first
