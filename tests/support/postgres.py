"""A real PostgreSQL server on loopback: pytest fixtures, and `running_postgres` for scripts."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.servers import free_port


def find_postgres():
    """The folder of the server's programs, which Debian keeps off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self._data, self._log = folder / "data", folder / "log"
        self._as = {"cwd": folder}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [find_postgres() / "initdb", "--no-sync", "--auth=trust", "--username=tests"]
        initdb += ["--encoding=UTF8", "--locale=C", self._data]
        subprocess.run(initdb, check=True, capture_output=True, **self._as)

    def url(self, database="postgres"):
        return f"postgres://tests@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"d{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def back_up(self, url, file):
        subprocess.run([find_postgres() / "pg_dump", "-Fc", "-f", file, url], check=True)

    def restore(self, url, file):
        name = url.rpartition("/")[2]
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {name}")
        subprocess.run([find_postgres() / "pg_restore", "-d", url, file], check=True)

    def start(self):
        command = [find_postgres() / "postgres", "-D", self._data, "-p", str(self.port)]
        command += ["-h", "127.0.0.1", "-k", ""]
        with self._log.open("a") as log:
            self._server = subprocess.Popen(command, stdout=log, stderr=log, **self._as)
        deadline = time.monotonic() + 60
        while True:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                if self._server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"PostgreSQL did not start: {self.log}") from None
                time.sleep(0.05)

    def crash(self):
        """Stop without a checkpoint, so that the next start recovers from the log."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    @property
    def log(self):
        return self._log.read_text()


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.crash()


@pytest.fixture(scope="session")
def postgres():
    if not find_postgres():
        pytest.skip("PostgreSQL is not installed: install Debian's postgresql package")
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'wheelgate.sqlite'}"
    return request.getfixturevalue("postgres").new_database()
