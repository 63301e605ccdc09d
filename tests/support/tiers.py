"""Marks as `slow` the tests that need MinIO, PostgreSQL or chaos, or that take much CPU time.

`make test` leaves them out, and runs what is marked `scenario` on a plain queue. `.ci/run` then
runs both kinds on DBOS.
"""

from pathlib import Path

import pytest

SERVERS = {"minio", "postgres"}
"""The fixtures that start one."""
SLOW_PARAMETERS = ("minio", "s3", "postgres", "postgresql")
"""With one of these as a parameter, a test or its fixture asks for the server once it runs."""
CHAOS = ("chaos", "scenarios/recovery")
"""The folders of tests that kill the server, or take its store or its database away."""
COSTLY = (
    "cli/test_distributions.py",
    "job/test_wrapped_imports.py",
    "scenarios/test_catch_up.py",
    "scenarios/test_commands.py",
    "scenarios/test_dispatch.py",
    "scenarios/test_follow_ups.py",
    "scenarios/test_legs.py",
    "scenarios/test_pulls.py",
    "scenarios/test_pulls_review.py",
    "scenarios/test_retries.py",
    "scenarios/test_tracking.py",
    "scenarios/test_watching.py",
    "scenarios/test_whole_version.py",
    "test_fork_server.py",
)
"""Files that take seconds of CPU time each. Without them `make test` stays under 2 minutes."""
TESTS = Path(__file__).parents[1]


def pytest_addoption(parser):
    parser.addoption("--plain-queue", action="store_true", help="run scenarios without DBOS")


def is_slow(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        not SERVERS.isdisjoint(item.fixturenames)
        or any(isinstance(each, str) and each in SLOW_PARAMETERS for each in parameters)
        or any(item.path.is_relative_to(TESTS / place) for place in CHAOS + COSTLY)
    )


def pytest_itemcollected(item):
    if is_slow(item):
        item.add_marker("slow")
    elif item.path.is_relative_to(TESTS / "scenarios") and not item.get_closest_marker("dbos"):
        item.add_marker("scenario")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A server that is asked for with `getfixturevalue` shows only now."""
    result = yield
    used = SERVERS.intersection(item._request.fixturenames)
    if used and not item.get_closest_marker("slow"):
        pytest.fail(f"This test uses {' and '.join(sorted(used))}. Mark it with pytest.mark.slow.")
    return result
