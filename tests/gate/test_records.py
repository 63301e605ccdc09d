"""Runs that are judged by their records, under a policy with no optional key."""

from dataclasses import replace
from datetime import date

import pytest

from bot.gate.judge import judge
from bot.wheels.upload import ONLY_FAMILY
from tests.support.legs import SHARDS, all_legs, leg
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import (
    PLAIN,
    REF,
    STEPS,
    build,
    codes,
    evidence,
    facts,
    gpu,
    green,
    job,
    junit,
    manifest,
    of_job,
    outcomes,
    recorded,
    terms,
    unnamed,
)

PYTHONS = ["3.10", "3.11", "3.12", "3.13"]
BY_CELL = adding("channels.nightly", 'scope = "cell"', PLAIN)
AGAIN = {"attempt": 2, "start": 60}


def staged(author, python, **labels):
    return manifest(families=(ONLY_FAMILY,), python=python, **of_job(author), **labels)


def proof(author, python, **labels):
    return evidence(ONLY_FAMILY, python=python, **of_job(author), **labels)


def verdict(jobs, artifacts, policy=PLAIN):
    return judge(replace(terms(policy), day=date(2026, 8, 21)), facts(jobs, artifacts))


def shipped(result):
    return [cell.python for cells in result.shipments for cell in cells]


def job_for_each_python(name="wheels {}"):
    jobs = [job(name.format(each.replace(".", "_")), steps=STEPS) for each in PYTHONS]
    pairs = zip(jobs, PYTHONS, strict=True)
    return jobs, [make(*pair) for pair in pairs for make in (staged, proof)]


@pytest.mark.parametrize("naming", [str, unnamed], ids=["patterns", "no patterns"])
@pytest.mark.parametrize(
    ("policy", "jobs", "state"),
    [
        (POLICY, green(), "passed"),
        (POLICY, [*green()[:2], gpu("gfx1151", "cancelled")], "blocked"),
        (POLICY, [build(), job("Test | ${{ matrix.family }}", "skipped")], "blocked"),
        (changed("bypass_tests_for_releases = true", ""), green(), "blocked"),
        (POLICY, [*green()[:2], gpu("gfx1151", "failure"), gpu("gfx1151", **AGAIN)], "passed"),
        (POLICY, [*green(), gpu("gfx1151", "failure", **AGAIN)], "blocked"),
        (POLICY, [*green(), build(**AGAIN), gpu("gfx94X", **AGAIN)], "blocked"),
        (POLICY, [*green(), gpu("gfx906", "failure")], "blocked"),
        (SHARDS, all_legs(SHARDS), "passed"),
        (SHARDS, all_legs(SHARDS, {("gfx94X", leg(shard=n)): None for n in (4, 5, 6)}), "blocked"),
    ],
    ids=[
        *("green", "cancelled", "matrix skipped", "no runner", "retried", "failed when re-run"),
        *("tested before the rebuild", "bypassed and red", "six shards", "three of six shards"),
    ],
)
def test_patterns_make_no_difference_to_a_runs_state(policy, jobs, state, naming):
    assert judge(terms(naming(policy)), recorded(jobs, terms(policy))).state == state


@pytest.mark.parametrize("policy", [POLICY, unnamed()], ids=["patterns", "no patterns"])
def test_green_tests_that_leave_no_evidence_block_with_the_step_to_add(policy):
    result = judge(terms(policy), recorded(green(), but=["gfx1151"]))

    [reason] = result.cells[0].reasons
    assert (result.shipments, reason.code, reason.family) == ([], "evidence_missing", "gfx1151")
    assert "`wheelgate test`" in reason.message
    assert "config/action/upload" in reason.message


def test_records_that_name_no_job_count():
    result = judge(
        terms(unnamed()), facts(green(), [manifest(), *map(evidence, ["gfx94X", "gfx1151"])])
    )

    assert (len(result.shipments), outcomes(result)["gfx1151"]) == (1, "passed")


@pytest.mark.parametrize(
    ("tested", "end", "expected"),
    [(PYTHONS, "success", PYTHONS), (PYTHONS[1:], "success", []), (PYTHONS, "failure", [])],
)
def test_one_job_may_build_and_test_every_python(tested, end, expected):
    one = job("cibuildwheel", end, steps=STEPS)
    artifacts = [staged(one, each) for each in PYTHONS] + [proof(one, each) for each in tested]

    assert shipped(verdict([one], artifacts)) == expected


def test_a_python_that_the_job_did_not_build_blocks():
    jobs, artifacts = job_for_each_python()

    assert codes(verdict(jobs[1:], artifacts[2:])) == ["manifest_missing"]


@pytest.mark.parametrize("policy", [PLAIN, POLICY], ids=["no job names", "job names"])
@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("end", ["failure", "success"])
def test_a_missing_build_or_test_names_a_failed_job_before_the_set_up(policy, is_built, end):
    built = [build()] if is_built else []
    families = (ONLY_FAMILY,) if policy == PLAIN else ("gfx94X", "gfx1151", "gfx906")
    artifacts = [manifest(families=families, **of_job(each)) for each in built]
    asked = terms(policy, cells=[("3.12", REF)] if policy == POLICY else ())

    result = judge(asked, facts([job("Prepare", end), *built], artifacts))

    [cell] = (each for each in result.cells if each.python == "3.12")
    first = next(reason for reason in cell.reasons if reason.code.endswith("_missing"))
    assert first.code.startswith(("evidence", "test")) == is_built
    cause, _, advice = first.message.rpartition("did not succeed: 'Prepare'.")
    assert bool(cause) == (end == "failure")
    assert "upload@" in advice or "in the policy" in advice


@pytest.mark.parametrize(
    ("policy", "failed"),
    [(POLICY, job("Set up gfx1151", "failure")), (SHARDS, None)],
    ids=["of another family", "of another leg"],
)
def test_a_missing_test_is_not_blamed_on_another_test(policy, failed):
    ends = {("gfx94X", leg(shard=1)): None, ("gfx94X", leg(shard=2)): "failure"}
    jobs = [build(), failed] if failed else all_legs(SHARDS, ends)

    [cell] = judge(terms(policy), facts(jobs)).cells

    said = [r.message for r in cell.reasons if (r.code, r.family) == ("test_missing", "gfx94X")]
    assert said
    assert "did not succeed" not in " ".join(said)


@pytest.mark.parametrize("name", ["wheels py{}", "x" * 97 + "...", "wheels"])
def test_a_failed_job_blocks_only_the_cell_that_its_record_names(name):
    jobs, artifacts = job_for_each_python(name)
    red = [jobs[0].replace(conclusion="failure"), *jobs[1:]]

    assert shipped(verdict(jobs, artifacts)) == PYTHONS
    assert shipped(verdict(red, artifacts)) == []
    assert shipped(verdict(red, artifacts, BY_CELL)) == PYTHONS[1:]


@pytest.mark.parametrize(("runners", "expected"), [("abcd", PYTHONS[1:]), ("aacd", [])])
def test_a_record_is_tied_to_the_only_job_of_its_runner(runners, expected):
    jobs = [job("wheels", runner_name=name, steps=STEPS) for name in runners]
    jobs[0] = jobs[0].replace(conclusion="failure")
    labels = [{"python": p, "runner": name} for p, name in zip(PYTHONS, runners, strict=True)]
    artifacts = [manifest(families=(ONLY_FAMILY,), **each) for each in labels]
    artifacts += [evidence(ONLY_FAMILY, **each) for each in labels]

    assert shipped(verdict(jobs, artifacts, BY_CELL)) == expected


def bypassing(lines, policy=BY_CELL):
    return f'{policy}[[bypass]]\nreason = "No runner"\n{lines}\n'


ON_ONE = f"python = {PYTHONS[:3]}"


@pytest.mark.parametrize(
    ("policy", "reports", "expected"),
    [
        (bypassing(ON_ONE), (junit(),), PYTHONS),
        (bypassing(ON_ONE), (junit(failed=1),), []),
        (bypassing(f"{ON_ONE}\nuntil = 2026-08-20"), (junit(),), ["3.13"]),
        (BY_CELL, (junit(),), ["3.13"]),
    ],
)
def test_bypassed_pythons_ship_once_the_tested_one_has_passed(policy, reports, expected):
    one = job("wheels")
    artifacts = [*(staged(one, each) for each in PYTHONS), proof(one, "3.13", reports=reports)]

    assert shipped(verdict([one], artifacts, policy)) == expected


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ({"linux": 0}, {"linux", "arm"}),
        ({"linux": 1}, set()),
        ({"linux": 1, "arm": 0}, {"arm"}),
        ({"linux": 0, "arm": 1}, {"linux"}),
        ({}, set()),
    ],
)
def test_a_bypassed_cell_goes_by_its_own_platform_if_that_was_tested(tests, expected):
    policy = changed('platforms = ["linux"]', 'platforms = ["linux", "arm"]', BY_CELL)
    one = job("wheels")
    artifacts = [staged(one, python, platform=x) for python in PYTHONS for x in ("linux", "arm")]
    artifacts += [
        proof(one, "3.13", platform=x, reports=(junit(failed=n),)) for x, n in tests.items()
    ]

    result = verdict([one], artifacts, bypassing(f'refs = ["{REF}"]', policy))

    assert {cell.platform for cell in result.shipping if cell.python == "3.10"} == expected


def test_a_familys_bypass_never_covers_a_whole_cell():
    policy = changed(
        "[workflows",
        """[families]
a.runners.linux = "gpu"
b = { runners.linux = "", bypass_tests_for_releases = true }
[[exclude]]
families = ["a"]
python = ["3.10"]
[workflows""",
        BY_CELL,
    )
    artifacts = [manifest(python="3.10", families=("b",)), manifest(families=("a", "b"))]

    result = verdict([job("wheels")], [*artifacts, evidence("a")], policy)

    assert shipped(result) == ["3.12"]
    assert [each.code for each in result.cells[0].reasons] == ["nothing_tested"]
