from datetime import timedelta

from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.status.offers import Choice, Offer, Offers, newest, options_of
from tests.status.test_board import CELL, NOON
from tests.support.policies import POLICY

OLD = Cell("windows", "3.9", "release/2.9", (("cuda", "126"),))


def offer(run, cell, *families, days=0):
    return Offer(str(run), run, NOON + timedelta(days=days), ((cell, families),))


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
