"""What the commands and the server of 4b1bd8c answered may only grow."""

import asyncio

import pytest

from tests.released import saved
from tests.released.growth import lost_values
from tests.released.surface.demo import read_demo
from tests.released.surface.tour import take_tour

pytestmark = pytest.mark.slow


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
    assert lost_values(saved.surface(part), tour[part]) == []
