from datetime import timedelta

from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.status.offers import Choice, Offers, Release, for_device, newest, options_of
from tests.status.test_board import CELL, NOON
from tests.support import runs
from tests.support.policies import POLICY

OLD = Cell("windows", "3.9", "release/2.9", (("cuda", "126"),))


def offer(run, cell, *families, days=0):
    return Release(str(run), run, NOON + timedelta(days=days), ((cell, families),))


def test_each_family_keeps_its_newest_build_even_if_an_older_one_was_released_later():
    found = newest([offer(2, CELL, "gfx94X"), offer(1, CELL, "gfx94X", "gfx1151", days=3)])

    assert {family: each.run_id for family, each in found[CELL].items()} == {
        "gfx94X": 2,
        "gfx1151": 1,
    }


def test_what_the_policy_no_longer_builds_can_still_be_chosen():
    released, good = newest([offer(1, OLD, "gfx803")]), newest([offer(2, CELL, "gfx94X")])
    offers = Offers("acme/wheels", "fanout", load_policy(POLICY), released, good)

    options = options_of([offers])

    assert options.devices == ["gfx906", "gfx942", "gfx1151"]
    assert options.families == ["gfx94X", "gfx803"]
    assert options.axes["python"] == ["3.9", "3.10", "3.12", "3.13"]
    assert offers.cells(Choice()) == [CELL, OLD]
    assert offers.cells(Choice(values={"platform": "windows", "cuda": "126"})) == [OLD]


def test_a_build_from_before_a_device_joined_its_family_has_no_command_for_it():
    terms = runs.terms()

    assert for_device(terms, "gfx94X", "gfx942") == for_device(terms, "gfx94X", "gfx94X") == terms
    assert for_device(terms, "gfx94X", "gfx940") is None
