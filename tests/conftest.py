"""Fixtures and options for all tests.

Mark a test `slow` if it starts a browser, the demo or a server process, or plays a long story.
`tests/support/tiers.py` marks other slow ones.

The tests take shortcuts, which `speed.py`, `fork_server.py` and `plain_queue.py` in `tests/support`
explain. To rule one out, use `--no-fork-server`, `TMPDIR`, the mark `dbos`, `open_rig` for all
cores, or `world.rig.start()` for an unmigrated database. With `WHEELGATE_EVERY_WRITE`, recovery
tests break every write of a promotion.
"""

import logging
import os
import signal
import socket
from pathlib import Path

import pytest

pytest_plugins = ["tests.support.processes", "tests.support.speed", "tests.support.tiers"]

FIXTURES = [
    "tests.support.cli",
    "tests.support.minio",
    "tests.support.postgres",
    "tests.support.sites",
    "tests.support.world",
]
pytest.register_assert_rewrite(*FIXTURES)

# Whatever a test starts, it finds no real credentials and asks no metadata service.
# Its default S3 is a port of this process that refuses every connection.
_NO_S3 = socket.socket()
_NO_S3.bind(("127.0.0.1", 0))
os.environ.update(
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{_NO_S3.getsockname()[1]}",
    AWS_ACCESS_KEY_ID="dummykey",
    AWS_SECRET_ACCESS_KEY="dummysecret",
    AWS_EC2_METADATA_DISABLED="true",
)

# A run in the background ignores SIGINT, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

NO_SHARED = "../shared is absent"


def pytest_sessionstart(session):
    """The process that only hands tests to workers skips the imports, which they would wait for."""
    plugins = session.config.pluginmanager
    if plugins.has_plugin("dsession"):
        return
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")
    for name in FIXTURES:
        plugins.import_plugin(name)


@pytest.fixture
def shared():
    """The folder of recorded data beside the checkout, which only the maintainers have."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(NO_SHARED)
    return folder


@pytest.fixture(autouse=True)
def own_logs():
    """A command that sets up logging must not leave its closed stream to the next test."""
    import structlog

    loggers = {each: each.handlers[:] for each in (logging.getLogger(), logging.getLogger("dbos"))}
    yield
    structlog.reset_defaults()
    for logger, handlers in loggers.items():
        logger.handlers = handlers


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """.ci/run installs every tool, so there a skip is a failure."""
    report = yield
    if (
        report.skipped
        and os.environ.get("WHEELGATE_NO_SKIPS")
        and NO_SHARED not in str(report.longrepr)
    ):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
