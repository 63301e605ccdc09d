"""Marks as `slow` the tests that need MinIO, PostgreSQL, a browser or chaos.

`make test` leaves them out, and `make test-all` runs them too.
"""

from pathlib import Path

import pytest

SERVERS = {"minio", "postgres"}
"""The fixtures that start one."""
SLOW_PARAMETERS = ("minio", "s3", "postgres", "postgresql")
"""With one of these as a parameter, a test or its fixture asks for the server once it runs."""
CHAOS = Path(__file__).parents[1] / "chaos"


def is_slow(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        not SERVERS.isdisjoint(item.fixturenames)
        or any(isinstance(each, str) and each in SLOW_PARAMETERS for each in parameters)
        or item.path.is_relative_to(CHAOS)
    )


def pytest_itemcollected(item):
    if is_slow(item):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A server that is asked for with `getfixturevalue` shows only now."""
    result = yield
    used = SERVERS.intersection(item._request.fixturenames)
    if used and not item.get_closest_marker("slow"):
        pytest.fail(f"This test uses {' and '.join(sorted(used))}. Mark it with pytest.mark.slow.")
    return result
