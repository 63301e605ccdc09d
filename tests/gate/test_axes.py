"""Runs of several platforms and further axes."""

from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gate.judge import judge
from bot.policy.job_names import read_name
from tests.support import runs
from tests.support.extension import (
    EXTENSION,
    LABELS,
    facts_of,
    green_run,
    planned,
    proof,
    staged,
    terms_of,
)
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import codes, job, junit


def test_a_green_run_ships_every_cell_together():
    terms = terms_of()

    [shipment] = judge(terms, facts_of(green_run(terms))).shipments

    assert [each.label for each in shipment] == LABELS


FAULTS = {
    "red": lambda jobs, uploads: ([jobs[0].replace(conclusion="failure"), *jobs[1:]], uploads),
    "no job": lambda jobs, uploads: (jobs[1:], uploads[1:]),
    "no upload": lambda jobs, uploads: (jobs, uploads[1:]),
    "no axes": lambda jobs, uploads: (jobs, [relabelled(uploads[0], axes={}), *uploads[1:]]),
    "other cuda": lambda jobs, uploads: (jobs, [with_other_cuda(uploads[0]), *uploads[1:]]),
    "other platform": lambda jobs, uploads: (jobs, [on_other_platform(uploads[0]), *uploads[1:]]),
}


def relabelled(artifact, **changes):
    kind = "manifest" if artifact.manifest else "evidence"
    return artifact.replace(**{kind: getattr(artifact, kind).replace(**changes)})


def with_other_cuda(artifact):
    axes = (artifact.manifest or artifact.evidence).axes
    return relabelled(artifact, axes=axes | {"cuda": "130" if axes["cuda"] == "13" else "13"})


def on_other_platform(artifact):
    platform = (artifact.manifest or artifact.evidence).platform
    return relabelled(artifact, platform="windows" if platform == "linux" else "linux")


@st.composite
def policies(draw):
    """With values that start like each other, an axis of one value, legs, and either scope."""
    torches = draw(st.lists(st.sampled_from(["t2", "t2.1", "t2.10"]), min_size=1, unique=True))
    policy = changed("[126, 130]", f"[13, 126, 130], stack = {torches}", EXTENSION)
    if torches[1:] or draw(st.booleans()):
        policy = changed(
            "cu{cuda} /",
            draw(st.sampled_from(["cu{cuda}-{stack} /", "{stack} cu{cuda} /"])),
            policy,
        )
    if draw(st.booleans()):
        policy = changed("on {any}", "{shard} on {any}", policy)
        policy = adding("workflows.wheels", "test_matrix = { shard = [1, 2] }", policy)
    return adding("channels.stable", f'scope = "{draw(st.sampled_from(["run", "cell"]))}"', policy)


@settings(max_examples=120)
@given(policies(), st.data())
def test_a_faulty_cell_never_ships_and_with_run_scope_holds_every_cell(policy, data):
    terms = terms_of(policy)
    parts, cells = green_run(terms), {each.cell for each in planned(terms)}
    hit = data.draw(st.lists(st.sampled_from(list(parts)), max_size=1))
    fault = data.draw(st.sampled_from(list(FAULTS)))
    for slot in hit:
        parts[slot] = FAULTS[fault](*parts[slot])

    verdict = judge(terms, facts_of(parts))

    faulty = {cell for cell, _ in hit}
    assert {each.cell for each in verdict.cells} == cells
    assert faulty.isdisjoint(verdict.shipping)
    if terms.channel.scope == "run" or not hit:
        assert set(verdict.shipping) == (set() if hit else cells)
    elif fault in ("red", "no upload"):
        assert set(verdict.shipping) == cells - faulty


@pytest.mark.parametrize("gone", ["windows", "cuda=126"])
def test_a_cell_with_no_job_at_all_holds_the_version(gone):
    terms = terms_of()
    parts = {slot: part for slot, part in green_run(terms).items() if gone not in slot[0].label}

    verdict = judge(terms, facts_of(parts))

    assert (verdict.shipments, codes(verdict)) == ([], ["build_missing"])


def test_a_platform_may_have_legs_of_its_own():
    legs = '[{ n = [1, 2], platforms = ["linux"] }, { n = [3], platforms = ["windows"] }]'
    policy = changed("on {any}", "{n}", EXTENSION)
    terms = terms_of(adding("workflows.wheels", f"test_matrix = {legs}", policy))

    [shipment] = judge(terms, facts_of(green_run(terms))).shipments

    assert [[x.label for x in c.targets[-1].legs] for c in shipment[1:]] == [
        ["n=1", "n=2"],
        ["n=3"],
    ]


def test_a_manifest_without_its_axes_is_named():
    terms = terms_of()
    parts, first = green_run(terms), planned(terms)[0]
    parts[first.cell, None][1][0] = relabelled(staged(first.cell, first.families), axes={})

    reasons = judge(terms, facts_of(parts)).cells[0].reasons

    assert "has a record for linux py3.12 v1.2.0, which the policy" in reasons[0].message


def test_failed_tests_count_against_the_cell_that_the_evidence_names():
    terms = terms_of(adding("channels.stable", 'scope = "cell"', EXTENSION))
    parts, cell = green_run(terms), planned(terms)[1].cell
    parts[cell, "sm90"][1][0] = proof(cell, "sm90", reports=(junit(failed=3),))

    verdict = judge(terms, facts_of(parts))

    assert [each.state for each in verdict.cells] == ["passed", "blocked", "passed"]


def test_job_names_may_omit_an_axis_with_one_value_left():
    policy = changed('["linux", "windows"]', '["windows"]', EXTENSION)
    terms = terms_of(changed("{platform} cu{cuda} /", "Wheel /", policy))

    verdict = judge(terms, facts_of(green_run(terms)))

    assert [cell.label for cell in verdict.shipping] == LABELS[2:]


def test_a_value_that_the_policy_lacks_is_a_cell_of_its_own():
    terms = terms_of()
    parts = green_run(terms) | {"new": ([job("linux cu131 / Build", "failure")], [])}

    verdict = judge(terms, facts_of(parts))

    assert [each.axes["cuda"] for each in verdict.cells if each.state == "blocked"] == ["131"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("test (ubuntu 24.04, x86) sm90 [a]", {"family": "sm90"}),
        ("test () sm90 []", {"family": "sm90"}),
        ("test (a / b) sm90 []", None),
        (f"test (x) sm90 [{'y' * 82}...", {"family": "sm90"}),
    ],
)
def test_the_any_placeholder_matches_within_one_level_of_a_name(name, values):
    found = read_name("test ({any}) {family} [{any}]", name)

    assert (found and found.whole) == values


def test_the_any_placeholder_matches_no_part_of_a_known_family_name():
    terms = runs.terms(
        changed("Test | {family} | {runner} / Test PyTorch | {family}", "{any}-{family}")
    )

    assert terms.read_test_job("test-linux-x86-gfx94X").whole == {"family": "gfx94X"}


@pytest.mark.parametrize(
    ("end", "ships"), [("success", True), ("failure", False), ("skipped", False)]
)
def test_two_jobs_that_match_one_leg_must_both_succeed(end, ships):
    terms = terms_of()
    jobs = [*facts_of(green_run(terms)).jobs, job("linux cu126 / Test sm90 on other", end)]
    proofs = runs.records(jobs[:-1], terms)

    assert bool(judge(terms, runs.facts(jobs, proofs)).shipments) == ships


@pytest.mark.parametrize(("day", "ships"), [(20, True), (21, True), (22, False), (None, False)])
def test_a_bypass_holds_through_its_last_day(day, ships):
    bypass = '{ reason = "No runner yet", until = 2026-08-21 }'
    terms = runs.terms(
        changed("releases = true", f"releases = {bypass}", POLICY), cells=[("3.12", runs.REF)]
    )

    verdict = judge(replace(terms, day=day and date(2026, 8, day)), runs.recorded(runs.green()))

    said = " ".join(reason.message for reason in verdict.cells[0].reasons)
    assert bool(verdict.shipments) == ships
    assert ("The bypass of gfx906 ended on 2026-08-21" in said) != ships
