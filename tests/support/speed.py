"""Settings of the test process that save time, and change nothing that the product does."""

import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest

MEMORY = Path("/dev/shm")
MEMORY_NEEDED = 2**31


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if "TMPDIR" not in os.environ and _has_room(MEMORY):
        # The database and the directory store wait for the disk at every write.
        patch.setenv("TMPDIR", str(MEMORY))
        patch.setattr(tempfile, "tempdir", None)
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """As `wheelgate serve` does, stop walking what the imports made."""
    gc.freeze()


def _has_room(folder):
    """Containers mount it small, and without the right to run programs."""
    if not os.access(folder, os.W_OK):
        return False
    found = os.statvfs(folder)
    return found.f_bavail * found.f_frsize > MEMORY_NEEDED and not found.f_flag & os.ST_NOEXEC


class _CompiledSql(dict):
    """SQLAlchemy's keys start with one engine's dialect object. These leave it out."""

    def get(self, key):
        return super().get(key[1:])

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


@pytest.fixture(scope="session", autouse=True)
def _shared_compiled_sql():
    """Each test has new SQLite engines, and each of those would compile every statement anew."""
    import sqlalchemy

    compiled, create_engine = _CompiledSql(), sqlalchemy.create_engine

    def create(*arguments, **options):
        engine = create_engine(*arguments, **options)
        if engine.name == "sqlite":
            engine.update_execution_options(compiled_cache=compiled)
        return engine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlalchemy, "create_engine", create)
        yield


@pytest.fixture
def one_core(request):
    """Keep the test, and all that it starts, on one core. Each worker has the next one.

    A server's threads take turns at the interpreter. Handing it to another core is slow, and so is
    switching to a thread that has only woken to wait for it, which SCHED_BATCH avoids.
    """
    # In a slow test, MinIO or PostgreSQL might start now and keep the setting for later tests.
    if sys.platform != "linux" or request.node.get_closest_marker("slow"):
        yield
        return
    cores, policy = sorted(os.sched_getaffinity(0)), os.sched_getscheduler(0)
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", f"gw{os.getpid()}").removeprefix("gw"))
    os.sched_setaffinity(0, {cores[worker % len(cores)]})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    yield
    os.sched_setscheduler(0, policy, os.sched_param(0))
    os.sched_setaffinity(0, cores)
