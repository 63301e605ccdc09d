import asyncio
import sys
import time

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from bot.db import schema
from bot.db.database import Database
from bot.errors import BadInput, Unavailable
from bot.settings import Settings
from bot.work.context import open_database
from tests.support.servers import free_port

_MIGRATE = """
import asyncio, sys, alembic.command
from bot.db.connection import Connections
connections = Connections(sys.argv[1])
print(flush=True)
sys.stdin.readline()
asyncio.run(connections.migrate())
"""


def opened(url):
    return open_database(Settings({"DATABASE_URL": url}))


async def test_the_migrations_make_exactly_the_schema(database_url):
    def differences(connection):
        options = {"version_table": "app_version", "compare_server_default": True}
        return compare_metadata(
            MigrationContext.configure(connection, opts=options), schema.metadata
        )

    async with opened(database_url) as db:
        assert await db.connections.read(differences) == []


@pytest.mark.usefixtures("preloaded_scripts")
async def test_several_processes_may_migrate_at_once(database_url):
    pipe, command = asyncio.subprocess.PIPE, [sys.executable, "-c", _MIGRATE, database_url]
    processes = [
        await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe) for _ in range(3)
    ]
    for process in processes:
        await process.stdout.readline()
    await asyncio.gather(*(process.communicate(b"\n") for process in processes))

    assert [process.returncode for process in processes] == [0, 0, 0]


async def test_a_database_of_a_later_release_is_left_alone(database_url):
    async with opened(database_url) as db:
        later = sa.text("UPDATE app_version SET version_num = '9999'")
        await db.connections.write(lambda connection: connection.execute(later))

    with pytest.raises(BadInput, match="newer wheelgate"):
        async with opened(database_url):
            pass


async def test_a_database_that_is_down_is_named_without_its_password():
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/wheels?password=hunter2"
    with pytest.raises(Unavailable, match="/wheels did not answer") as error:
        async with opened(url):
            pass
    assert "hunter2" not in str(error.value)


async def test_a_file_that_is_no_database_is_refused_and_kept(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(BadInput, match="not a database"):
        async with opened(f"sqlite:///{path}"):
            pass
    assert path.read_text() == "Not a database. " * 100


@pytest.mark.parametrize("url", ["mysql://127.0.0.1/db", "sqlite://", "wheelgate.sqlite"])
def test_a_url_that_is_not_sqlite_or_postgresql_is_refused(url):
    with pytest.raises(BadInput, match="DATABASE_URL must be"):
        Database(url, time.time)


async def test_a_restored_sqlite_file_gets_its_write_ahead_log_back(tmp_path):
    def asking(sql):
        return lambda connection: connection.exec_driver_sql(sql).close()

    async with opened(f"sqlite:///{tmp_path}/first") as db:
        await db.connections.read(asking(f"VACUUM INTO '{tmp_path}/copy'"))

    async with opened(f"sqlite:///{tmp_path}/copy") as db:
        mode = sa.text("PRAGMA journal_mode")
        assert await db.connections.read(lambda connection: connection.scalar(mode)) == "wal"


async def test_a_user_who_may_not_create_the_engines_schema_is_told_so(idle_world, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE USER modest; GRANT ALL ON SCHEMA public TO modest")
    idle_world.environ["DATABASE_URL"] = url.replace("tests@", "modest@")

    with pytest.raises(BadInput, match=r"Cannot use the database .* permission denied"):
        await idle_world.start()
