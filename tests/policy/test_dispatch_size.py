"""A plan counts a dispatch's inputs as they go to GitHub."""

import json

import pytest

from bot.errors import BadInput
from bot.policy.load import load_policy
from bot.policy.plan import Selection, plan_runs
from tests.support.extension import EXTENSION, TAG
from tests.support.policies import changed


def padded(text):
    return changed('id = "{id}"', f"id = '{{id}}', pad = '{text}'", EXTENSION)


def plan(text):
    [run] = plan_runs(load_policy(padded(text)), "stable", Selection(refs=[TAG]))
    return run


@pytest.mark.parametrize(
    "text",
    ['"' * 33_000, "\\" * 33_000, "é" * 11_000, "{id}" * 4100, "{head_sha}" * 1640],
    ids=["quotes", "backslashes", "accents", "ids", "commits"],
)
def test_inputs_that_grow_past_the_limit_on_their_way_are_refused(text):
    with pytest.raises(BadInput, match="GitHub takes 65,535"):
        plan(text)


def test_inputs_may_fill_the_limit_exactly():
    sent = json.dumps(plan("x").inputs).replace("{id}", "0" * 16)
    room = 65_535 - len(sent) + 1

    assert len(plan("x" * room).inputs["pad"]) == room
    with pytest.raises(BadInput, match="have 65,536 characters"):
        plan("x" * (room + 1))
