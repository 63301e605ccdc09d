"""What the commands and the server of 4b1bd8c answered may only grow."""

import asyncio

import pytest

from tests.released import saved
from tests.released.growth import lost_values
from tests.released.surface.demo import read_demo
from tests.released.surface.tour import take_tour

pytestmark = pytest.mark.slow

OWN_PAGES = {
    "GET /sign-in": "401 text/html",
    "GET /sign-in with a wrong token": "401 text/html",
    "GET /r/acme/wheels/channels/nightly?until=soon": "400 text/html",
}
"""Refusals that a browser shows. They keep their status, and are now pages of the site."""


def test_the_demos_json_stays(tmp_path):
    assert lost_values(saved.surface("demo"), read_demo(tmp_path)) == []


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    return asyncio.run(take_tour(tmp_path_factory.mktemp("tour")))


@pytest.mark.parametrize(
    "part",
    [
        "slash-commands",
        "routes",
        "metrics",
        "json-fields",
        "exit-statuses",
        "step-outputs",
        "audit-codes",
    ],
)
def test_nothing_is_lost_or_changed(tour, part):
    corrected = OWN_PAGES if part == "routes" else {}
    assert lost_values(saved.surface(part) | corrected, tour[part]) == []
