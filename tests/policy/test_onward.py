"""Onward channels in a policy and in a command."""

import pytest

from bot.document import DocumentError
from bot.errors import BadInput
from bot.policy.load import load_policy
from handlers.commands.arguments import parse
from tests.support.examples import blocks
from tests.support.onward import WITH_SUITE
from tests.support.policies import POLICY, changed

FROM = 'from = "nightly"'


def test_the_manuals_channel_loads_and_inherits_its_cells():
    stable = load_policy(POLICY + blocks("onward.md", "toml")[0]).channels["stable"]

    assert (stable.python, stable.sources) == (("3.12",), ("stable",))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FROM, 'from = "nighty"', "Did you mean 'nightly'?"),
        (FROM, 'form = "nightly"', "Did you mean 'from'?"),
        (FROM, 'from = "stable"', "leads back to this channel"),
        (FROM, "", "python: is required"),
        (FROM, f'{FROM}\non = ["ref"]', "is not for a channel with `from`"),
        (FROM, f"{FROM}\nsoak_hours = -1", "soak_hours"),
        ("wheels/stable/", "wheels/nightly/", "must lie in another folder"),
        ('["full"]', '["linux"]', "has a build_job, and must build nothing"),
        ('on = ["ref"]', "soak_hours = 3", "no effect without `from`"),
    ],
)
def test_an_invalid_onward_channel_is_refused_with_its_cause(old, new, message):
    with pytest.raises(DocumentError) as error:
        load_policy(changed(old, new, WITH_SUITE))

    assert any(message in each.message for each in error.value.problems)


def test_two_paths_may_not_give_receipts_the_same_id():
    more = "\n[channels.{0}]\nfrom = '{1}'\nrelease = 's3://wheels/{0}/'"
    policy = WITH_SUITE + more.format("lts", "stable")

    assert load_policy(policy + more.format("stable-lts", "fanout"))
    with pytest.raises(DocumentError, match="the same ids as 'lts'"):
        load_policy(policy + more.format("stable-lts", "nightly"))


def read(line):
    found = parse(line, ("run", "to", "reason"), load_policy(WITH_SUITE))
    return {key: found.one(key) for key in found.values}, found.reason


@pytest.mark.parametrize(
    ("line", "values", "reason"),
    [
        ("7-0123abcd --to stable", {"receipt": "7-0123abcd", "to": "stable"}, ""),
        (
            "`7-0123abcd` to=Stable, it soaked",
            {"receipt": "7-0123abcd", "to": "stable"},
            "it soaked",
        ),
        ("7 to stable", {"receipt": "7", "to": "stable"}, ""),
        ("7 to unblock the release", {"run": "7"}, "to unblock the release"),
        ("needed to ship", {}, "needed to ship"),
    ],
)
def test_promote_parses_to_as_a_channel_or_as_part_of_the_reason(line, values, reason):
    assert read(line) == (values, reason)


@pytest.mark.parametrize("line", ["7-0123abcd", "7 --to stabel", "7-0123abcd to stabel"])
def test_promote_without_a_known_channel_is_refused(line):
    with pytest.raises(BadInput, match="stable"):
        read(line)
