import pytest

from bot.policy.load import load_policy
from bot.policy.patterns import fill
from bot.policy.refs import source_has, version_order
from bot.stars import matches
from tests.support.policies import POLICY


@pytest.mark.parametrize(
    ("ref", "belongs"),
    [
        ("release/2.11", True),
        ("release/2.100", True),
        ("release/2.9", False),
        ("release/2.14-experiment", False),
        ("someone/release/2.14", False),
    ],
)
def test_a_source_has_the_refs_in_its_version_range(ref, belongs):
    assert source_has(load_policy(POLICY).sources["stable"], ref) == belongs


def test_refs_sort_by_version():
    ordered = ["nightly", "release/2.9", "release/2.10", "release/10.0"]

    assert sorted(set(ordered), key=version_order) == ordered


def test_a_value_is_never_read_as_a_template():
    assert fill("{a} {b} {c}", {"a": "{b}", "b": "x"}) == "{b} x {c}"


def test_only_a_star_is_a_wildcard_in_a_name_pattern():
    assert matches("Run [gpu]? *", "Run [gpu]? tests")
    assert not matches("Run [gpu]?", "Run gx")
