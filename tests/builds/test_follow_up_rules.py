"""Which follow-up runs are due for a cell."""

import pytest

from bot.builds.model import Build, BuildRequest
from bot.errors import BadInput
from bot.gate.judge import judge
from bot.tracking.follow_up_rules import due_follow_ups, inputs_of
from tests.support.policies import POLICY
from tests.support.runs import at, build, facts, manifest, terms

FRIDAY, SATURDAY, SUNDAY, MONDAY = (day * 24 * 60 for day in range(4))


def under(lines):
    return terms(f'{POLICY}[[channels.nightly.follow_ups]]\nname = "f"\nfile = "f.yml"\n{lines}')


def due(lines, minute=FRIDAY, *, built="success", released=False, **staged):
    staged.setdefault("location", f"s3://wheels/staging/acme/wheels/7/{minute}/")
    [cell] = judge(under(lines), facts([build(built)], [manifest(**staged)])).cells
    known = {"id": "b", "channel": "nightly", "run_id": 7, "created_at": at(minute)}
    record = Build.model_construct(**known, request=BuildRequest(trigger="ref"))
    return due_follow_ups(record, under(lines), cell, released=released)


@pytest.mark.parametrize(
    ("lines", "families"),
    [
        ("", [("gfx94X", "gfx1151", "gfx906")]),
        ('inputs.f = "{family}"', [("gfx94X",), ("gfx1151",), ("gfx906",)]),
        ('families = ["gfx94X"]\npython = ["3.12"]\nrefs = ["release/*"]', [("gfx94X",)]),
        ("only_bypassed = true", [("gfx906",)]),
        ('refs = ["nightly"]', []),
        ('weekdays = ["sun"]', []),
        ('after = "promotion"', []),
    ],
)
def test_a_follow_up_rule_filters_by_family_ref_weekday_and_trigger(lines, families):
    assert [each.families for each in due(lines)] == families


def test_a_failed_build_has_no_follow_ups_and_a_weekday_rule_applies_on_its_day():
    assert due("", built="failure") == []
    assert len(due('weekdays = ["sun"]', SUNDAY)) == 1


@pytest.mark.parametrize(("cadence", "runs"), [("always", 5), ("daily", 4), ("weekly", 2)])
def test_a_cadence_lets_one_run_through_per_period(cadence, runs):
    minutes = (FRIDAY, FRIDAY + 60, SATURDAY, SUNDAY, MONDAY)

    assert len({due(f'cadence = "{cadence}"', minute)[0].identity for minute in minutes}) == runs


def test_inputs_hold_the_builds_own_values():
    lines = 'inputs.x = "{torch_version} {runner} {source_repository} {sha} {id}"'
    first = due(lines, commit="abcdef0")[0]

    assert inputs_of(first, "1") == ({"x": "2.14.0 linux-gfx942 acme/pytorch abcdef0 1"}, None)


@pytest.mark.parametrize("name", ["sha", "index_url", "torchaudio_version"])
def test_a_value_that_is_missing_or_unsafe_is_not_sent(name):
    [one] = due(f'inputs.x = "{{{name}}}"', commit="$(id)", index_url="https://a/;id")

    assert f"needs {{{name}}}" in inputs_of(one, "1")[1]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('inputs.x = "{versoin}"', "Did you mean '{version}'"),
        ('families = ["gfx94"]', "Did you mean 'gfx94X'"),
        ('python = ["3.9"]', "unknown Python version"),
        ('[[channels.nightly.follow_ups]]\nname = "f"\nfile = "g.yml"', "already has a follow-up"),
    ],
)
def test_a_rule_that_could_never_work_is_refused_with_the_policy(lines, words):
    with pytest.raises(BadInput) as caught:
        under(lines)

    assert words in str(caught.value)
