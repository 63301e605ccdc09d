"""Detecting cells that can never pass, checked against the verdict on an all-green run."""

from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gate.judge import judge
from bot.policy.dead_ends import dead_ends
from bot.policy.load import load_policy
from bot.policy.plan import cells_by_run, plan_cells
from tests.support.runs import evidence, facts, job, manifest, terms

DAY = date(2026, 8, 21)
POLICY = """
version = 1
families.a = {{ runners = {{ linux = "{a}" }}, bypass_tests_for_releases = {own} }}
families.b.runners = {{ linux = "{b}" }}

[workflows.linux]
file = "wheels.yml"
platform = "linux"
fan_out = {fan_out}

[channels.nightly]
refs = ["main"]
python = ["3.12", "3.13"]
workflows = ["linux"]
scope = "cell"
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
{rules}
"""
NO_B = '[[exclude]]\nfamilies = ["b"]\npython = ["3.13"]\n'
BYPASS = '[[bypass]]\nfamilies = ["a"]\nreason = "No runner"\n'
RULES = [NO_B, BYPASS, BYPASS + "until = 2026-08-20\n", BYPASS.replace('"a"', '"b"')]


def policy(a="", b="gpu", own="false", fan_out="true", rules=""):
    return POLICY.format(a=a, b=b, own=own, fan_out=fan_out, rules=rules)


@pytest.mark.parametrize(
    ("choices", "said"),
    [
        ({}, "2 cells can never pass, since a is built, and has neither a test nor a bypass"),
        ({"own": "{ until = 2026-08-20 }"}, "since the bypass of a ended on 2026-08-20"),
        ({"own": "true", "rules": NO_B}, "never covers a whole cell: linux py3.13 main."),
        ({"rules": NO_B + BYPASS, "fan_out": "false"}, "needs a tested cell of the same ref"),
    ],
)
def test_each_fault_is_named_by_plan_and_doctor(wheelgate, tmp_path, choices, said):
    (file := tmp_path / "policy.toml").write_text(policy(**choices))

    planned = wheelgate("plan", "--policy", file, "--channel", "nightly")
    examined = wheelgate("doctor", "--checkout", tmp_path, "--policy", file, "--json")

    assert said in planned.out
    [finding] = [x for x in examined.json["findings"] if x["code"] == "cell_never_passes"]
    assert (finding["level"], said in finding["message"]) == ("error", True)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.builds(
        policy,
        a=st.sampled_from(["", "gpu"]),
        b=st.sampled_from(["", "gpu"]),
        own=st.sampled_from(["true", "false", "{ until = 2026-08-20 }", "{ until = 2026-08-21 }"]),
        fan_out=st.sampled_from(["true", "false"]),
        rules=st.lists(st.sampled_from(RULES), unique=True).map("".join),
    )
)
def test_a_cell_is_named_if_and_only_if_the_gate_blocks_its_best_run(text):
    held = replace(terms(text), day=DAY)
    blocked = set()
    planned = plan_cells(held.policy, held.channel, ["linux"], ["main"])
    for cells in cells_by_run(held.workflow, planned):
        records = [manifest(families=each.families, **each.cell.fields) for each in cells]
        records += [evidence(f, **each.cell.fields) for each in cells for f in each.tested]
        asked = replace(held, cells=tuple(each.cell for each in cells))
        verdict = judge(asked, facts([job("all")], records))
        blocked |= {cell.label for cell in verdict.cells if cell.state != "passed"}

    found = dead_ends(load_policy(text), "nightly", DAY)

    assert {label for each in found for label in each.labels} == blocked
