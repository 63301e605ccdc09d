"""The index that finds releases by a file's name, version or hash."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from bot.db import moving, schema
from bot.releases.model import Promotion
from bot.wheels.receipt import CellRecord, Receipt, ReleasedFile
from bot.wheels.search import key_of
from tests.db.test_migrations import opened

START, OURS = datetime(2026, 1, 1, tzinfo=UTC), ["acme/wheels"]
BEFORE_THE_INDEX = "DROP TABLE app_search", "UPDATE app_version SET version_num = '0006'"


def digest(name):
    return hashlib.sha256(name.encode()).hexdigest()


def wheel(night):
    return f"torch-2.14.0+{night}-cp312-cp312-linux_x86_64.whl"


def release(night, repository="acme/wheels", names=()):
    names, at = names or (wheel(night), "triton-3.0-py3-none-any.whl"), START + timedelta(night)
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
        promotion.id
        for promotion in await db.promotions.search([key_of(query)], 2, repository=repositories)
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


async def execute(db, *statements):
    for statement in statements:
        await db.connections.write(lambda tx, sql=statement: tx.execute(sa.text(sql)))


async def index_rows(db):
    return await db.connections.read(lambda tx: set(tx.execute(sa.select(schema.search))))


async def test_the_migration_writes_the_rows_that_a_release_writes(database_url):
    """If this fails because a key has changed, add a migration that indexes everything again."""
    names = ["Amd.Torch-1!2.0rc1+A.01-1-py3-none-any.whl", "rocm-sdk-7.10.0.tar.gz", "odd.whl"]
    async with opened(database_url) as db:
        await db.promotions.add(release(1), release(2, names=names))
        await db.promotions.add(release(3).replace(state="queued", receipt=None))
        written = await index_rows(db)
        await execute(db, *BEFORE_THE_INDEX)

    async with opened(database_url) as db:
        assert await index_rows(db) == written
        assert await found(db, "torch==2.14.0") == await found(db, digest(wheel(1))) == ["1"]


@pytest.mark.parametrize(
    "body", ["{", '{"receipt": null}', '{"receipt": {"cells": [{"files": [{"name": 1}]}]}}']
)
async def test_the_migration_skips_a_receipt_that_it_cannot_read(database_url, body):
    async with opened(database_url) as db:
        await db.promotions.add(release(1), release(2))
        damage = sa.text("UPDATE app_promotion SET body = :body WHERE id = '1'")
        await db.connections.write(lambda tx: tx.execute(damage, {"body": body}))
        await execute(db, *BEFORE_THE_INDEX)

    async with opened(database_url) as db:
        assert await found(db, "2.14") == ["2"]
        assert len(await db.promotions.columns("id", body=body)) == 1


def test_no_migration_imports_code_that_may_change():
    for path in (Path(schema.__file__).parent / "migrations/versions").glob("*.py"):
        ours = re.findall(r"(?m)^\s*(?:from|import) ((?:bot|handlers)\S*)", path.read_text())
        assert set(ours) <= {"bot.logs"}, path.name


async def test_a_renamed_repository_or_channel_keeps_its_results(database_url):
    async with opened(database_url) as db:
        await db.promotions.add(release(1))
        await db.work.commit(lambda tx: moving.move(tx, "acme/wheels", "acme/new"), ())
        await db.promotions.set("1", channel="daily")

        assert (await found(db, "2.14"), await found(db, "2.14", ["acme/new"])) == ([], ["1"])


async def test_a_release_of_64_wheels_adds_less_than_half_its_size(tmp_path):
    url, names = f"sqlite:///{tmp_path / 'wheelgate.sqlite'}", range(1000, 1064)
    async with opened(url) as db:
        for night in range(10):
            end = f"2.14.0+rocm7.13.0a2026010{night}-cp312-cp312-linux_x86_64.whl"
            await db.promotions.add(release(night, names=[f"amd_gfx{n}-{end}" for n in names]))
        pages = sa.text("SELECT name, count(*) FROM dbstat GROUP BY name")
        size = await db.connections.read(lambda tx: dict(tx.execute(pages).all()))

    assert size["app_search"] < size["app_promotion"] / 2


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
