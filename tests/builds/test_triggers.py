"""Which changes of refs, schedules and variables start a build."""

import pytest

from bot.builds.triggers import WatchState, fired_at, has_newer, moved_refs
from bot.errors import BadInput
from bot.policy.load import load_policy
from tests.support.policies import changed
from tests.support.runs import at


def test_widening_a_source_builds_no_old_refs_and_misses_no_push():
    before = WatchState(at=at(0), heads={"narrow": {"2.13": "a", "2.14": "a"}})
    now = WatchState(at=at(5), heads={"wide": {"2.1": "a", "2.13": "a", "2.14": "b"}})

    assert moved_refs(before, now) == {"2.14"}


def test_a_ref_in_two_sources_follows_only_the_first():
    def sight(ours, theirs):
        return WatchState(at=at(0), heads={"fork": {"2.14": ours}, "upstream": {"2.14": theirs}})

    assert moved_refs(sight("a", "b"), sight("a", "b")) == set()
    assert moved_refs(sight("a", "b"), sight("a", "c")) == set()
    assert moved_refs(sight("a", "b"), sight("b", "b")) == {"2.14"}


@pytest.mark.parametrize(
    ("old", "new", "looks", "fired"),
    [
        ("0 2 * * *", "0 2 * * *", (119, 120), 120),
        ("0 2 * * *", "0 2 * * *", (120, 125), None),
        ("0 2 * * *", "0 2 * * *", (0, 9000), 120),
        (None, "0 2 * * *", (0, 9000), None),
        ("0 0 30 2 *", "0 0 30 2 *", (0, 9000), None),
    ],
)
def test_a_schedule_fires_once_between_two_snapshots(old, new, looks, fired):
    before, now = (
        WatchState(at=at(looks[0]), schedule=old),
        WatchState(at=at(looks[1]), schedule=new),
    )

    assert fired_at(before, now) == (fired and at(fired))


def test_only_a_higher_version_of_a_variable_starts_a_build():
    assert has_newer({"rocm": "7.9"}, {"rocm": "7.10"})
    assert not has_newer({"rocm": "7.10"}, {"rocm": "7.9"})
    assert not has_newer({}, {"rocm": "7.9"})


def test_watching_variables_needs_one_that_can_change():
    with pytest.raises(BadInput, match="needs a variable with `newest`"):
        load_policy(changed('on = ["ref"]', 'on = ["variable"]'))
