import re
from contextlib import suppress
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.errors import BadInput, Refused
from bot.policy.load import load_policy
from bot.policy.pulls import Commands
from handlers.commands.arguments import parse
from handlers.commands.table import COMMANDS, ROLES, look_up
from tests.support.pulls import PRESUBMIT

BOTH = {"family": ["gfx94X", "gfx1151"]}


def read(line, heads=()):
    command, rest = look_up(line)
    return parse(rest, command.takes, load_policy(PRESUBMIT), heads)


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("retry gfx94X gfx1151", BOTH),
        ("RETRY GFX94x;gfx1151.", BOTH),
        ("retry gfx94X , gfx1151, gfx94X", BOTH),
        ("retry gfx94X and gfx1151 please", BOTH),
        ("retry Families = \u201cgfx94X; gfx1151\u201d", BOTH),
        ("retry --family gfx94X \u2014family=gfx1151", BOTH),
        ("retry family: gfx94X,gfx1151 (the runner was down)", BOTH),
        ("retry gfx94X gfx1151 - the runner was down", BOTH),
        ("retry gfx94X gfx1151. The runner was down", BOTH),
        ("retry gfx942 gfx1151 because the runner was down", BOTH),
        ("retry, please!", {}),
        ("retry the failed jobs", {}),
        ("retry 4711", {"run": ["4711"]}),
        ("retry 12345678", {"run": ["12345678"]}),
        ("retry https://example.com/a/b/actions/runs/4711/job/2", {"run": ["4711"]}),
        ("build ABCDEF1", {"commit": ["abcdef1"]}),
        ("build 1234567", {"commit": ["1234567"]}),
        ("build py3.12, 3.13t Linux", {"python": ["3.12", "3.13t"], "platform": ["linux"]}),
        ("build me/Try-2.14", {"ref": ["me/Try-2.14"]}),
        ("build ref=nightly, python=3.12", {"ref": ["nightly"], "python": ["3.12"]}),
        ("build nightly", {"channel": ["nightly"]}),
    ],
)
def test_what_people_type_is_understood(line, values):
    assert read(line).values == values


def test_an_all_digit_word_is_a_commit_if_a_pull_request_head_starts_with_it():
    assert read("retry 12345678", ["12345678" + "a" * 32]).values == {"commit": ["12345678"]}


def test_a_family_may_be_shortened_to_its_prefix_unless_that_is_ambiguous():
    policy = PRESUBMIT + '[families.gfx120X-all]\nrunners.linux = "gpu"\n'
    assert parse("gfx120x", ["family"], load_policy(policy)).all("family") == ["gfx120X-all"]
    policy += '[families.gfx120X-dgpu]\nrunners.linux = "gpu"\n'
    with pytest.raises(BadInput, match="Unknown word"):
        parse("gfx120x", ["family"], load_policy(policy))


def test_a_variable_keeps_its_value_as_typed():
    found = read("build set Origin='https://example.com/Me/x.git' gfx94X")
    assert found.settings == {"origin": "https://example.com/Me/x.git"}


@pytest.mark.parametrize(
    ("line", "values", "reason"),
    [
        ("hold Nightly: bad driver, see #3", {"channel": ["nightly"]}, "bad driver, see #3"),
        ("hold channel = nightly reason='bad driver'", {"channel": ["nightly"]}, "bad driver"),
        ("hold until Monday", {}, "until Monday"),
        ("resume --channel fanout", {"channel": ["fanout"]}, ""),
        ("promote run 4711 looks fine", {"run": ["4711"]}, "looks fine"),
        ("yank run 4711 NaN", {"receipt": ["4711"]}, "NaN"),
        ("promote run=4711", {"run": ["4711"]}, ""),
        ("yank https://example.com/a/b/actions/runs/4711 - NaN", {"receipt": ["4711"]}, "NaN"),
    ],
)
def test_a_reason_is_free_text(line, values, reason):
    assert (read(line).values, read(line).reason) == (values, reason)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rety", "Did you mean 'retry'?"),
        ("retry gfx1150", "Did you mean 'gfx1151'?"),
        ("retry famly=gfx94X", "Did you mean 'family'?"),
        ("build orign=x", "Did you mean 'origin'?"),
        ("build variable=x", "Unknown argument 'variable'"),
        ("retry origin=x", "Unknown argument 'origin'"),
        ("cancel gfx94X", "it takes no family"),
        ("build 2.14", "Did you mean 'release/2.14'?"),
        ("resume nighty", "Name the channel first. Did you mean 'nightly'?"),
        ("resume the fanout channel", "Name the channel first. Did you mean 'fanout'?"),
        ("hold channel=nighty", "Did you mean 'nightly'?"),
        ("build origin=$(id)", "is not a value"),
        ("build origin={head_sha}", "is not a value"),
        ("build ref=a/../b", "is not a ref"),
        ("build ref=", "ref needs a value"),
        ("build python=3", "is not a Python version"),
        ("build commit=abc", "at least 7 digits"),
        ("build nightly presubmit", "at most 1 of channel"),
        ("build python=" + ",".join(f"3.{n}" for n in range(21)), "at most 20 of python"),
    ],
)
def test_a_mistyped_command_gets_an_error_that_names_the_mistake(line, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read(line)


@given(st.lists(st.sampled_from(["ref=", "origin=", " ", ",", "a/b", "--"]) | st.text(max_size=3)))
def test_parsed_values_hold_only_safe_characters_for_any_input(pieces):
    with suppress(BadInput):
        found = read("build " + "".join(pieces))
        for value in (*found.settings.values(), *chain(*found.values.values())):
            assert re.fullmatch(r"\w[\w.+/:@=,-]*", value, re.ASCII)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_command_permits_its_least_role_and_all_above_it(command):
    least = ROLES.index(command.role(Commands()))
    for role in ROLES[least:]:
        command.permit(Commands(), "someone", role)
    for role in (None, *ROLES[:least]):
        with pytest.raises(Refused, match=f"needs the role {ROLES[least]}"):
            command.permit(Commands(), "someone", role)


def test_the_policy_has_a_role_for_each_command():
    assert list(Commands.model_fields) == list(COMMANDS)
