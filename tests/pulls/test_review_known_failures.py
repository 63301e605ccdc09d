"""What policy review says about new and longer known failures."""

import pytest

from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.pulls.compare import compare
from bot.pulls.known_failures import LegRecord
from bot.pulls.review_checks import change_check
from tests.support.policies import POLICY

CELL = Cell("linux", "3.12", "release/2.14")


def entry(tests='"nn.Conv::*"', families='"gfx1151"', until="2026-05-01", more=""):
    keys = f"tests = [{tests}]\nfamilies = [{families}]\nuntil = {until}\n{more}"
    return f'\n[[known_failure]]\nissue = "https://example.com/issues/1"\n{keys}\n'


def reviewed(before, after, *records):
    return compare(load_policy(POLICY + before), load_policy(POLICY + after), records=records)


@pytest.mark.parametrize(
    ("after", "changes"),
    [
        (entry(), None),
        ("", None),
        (entry(until="2026-04-30"), None),
        (entry('"nn.Conv::test_a*", "nn.Conv::test_b"'), None),
        (entry(more='python = ["3.12"]'), None),
        (entry(until="2026-05-02"), ("a later day",)),
        (entry('"nn.Conv::*", "nn.Norm::test_a"'), ("more tests",)),
        (entry(families='"gfx1151", "gfx94X"'), ("more targets",)),
        (entry(families="", until="2026-05-02"), ("a later day", "more targets")),
        (entry('"nn.Con*"'), ()),
        (entry() + entry('"nn.Norm::test_a"'), ()),
    ],
)
def test_an_entry_is_shown_if_it_excuses_more(after, changes):
    found = [each.changes for each in reviewed(entry(), after).known_failures]
    assert found == ([] if changes is None else [changes])


def test_merging_two_entries_is_reported_only_if_it_extends_an_expiry():
    both = entry(families='"gfx1151", "gfx94X"')
    assert not reviewed(entry() + entry(families='"gfx94X"'), both).known_failures
    [new] = reviewed(entry() + entry(families='"gfx94X"', until="2026-04-01"), both).known_failures
    assert new.changes == ("a later day",)


def test_matches_are_counted_in_the_last_run_of_the_entrys_own_targets():
    check = change_check(
        reviewed(
            "",
            entry(more='refs = ["release/2.14"]'),
            LegRecord(9, CELL, "gfx94X", ("nn.Conv::test_x",), 0, {}),
            LegRecord(8, CELL, "gfx1151", ("nn.Conv::test_a", "nn.Norm::test_a"), 0, {}),
            LegRecord(8, CELL, "gfx1151", ("nn.Conv::test_a", "nn.Conv::test_b"), 7, {}),
            LegRecord(7, CELL, "gfx1151", ("nn.Conv::test_y",), 0, {}),
        )
    )
    assert check.title == "1 new known failure"
    assert "**New**: `nn.Conv::*` may fail on families gfx1151; refs release/2.14" in check.summary
    assert "It covers 0" not in check.summary
    assert check.summary.endswith(
        "In run 8 it matches 2 failed tests, on 1 of the 1 target with evidence. "
        "That evidence leaves 7 failures unnamed. "
        "Evidence does not name the tests that passed, so `*` may match more."
    )


def test_the_review_gives_a_lower_bound_on_the_passing_tests_that_an_entry_matches():
    legs = [LegRecord(8, CELL, "gfx1151", (), 0, {"nn.Conv::*": n, "a.B::*": 99}) for n in (30, 40)]
    longer = entry(), entry(until="2026-06-01")
    assert "at least 40 tests that passed" in change_check(reviewed(*longer, *legs)).summary
    assert change_check(reviewed(*longer)).summary.endswith("No recent run has evidence of them.")
