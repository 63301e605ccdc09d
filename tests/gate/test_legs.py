import json

import pytest

from bot.errors import BadInput
from bot.gate.judge import judge
from bot.policy.load import load_policy
from tests.support.legs import PYTHONS, SHARDS, SUITES, all_legs, leg, leg_job, with_legs
from tests.support.policies import adding
from tests.support.runs import STEPS, build, codes, facts, job, outcomes, terms


def verdict(policy, jobs, **fields):
    return judge(terms(policy), facts(jobs, **fields))


def messages(result):
    return [reason.message for reason in result.cells[0].reasons]


@pytest.mark.parametrize(("policy", "legs"), [(SHARDS, 6), (SUITES, 4), (PYTHONS, 3)])
def test_a_target_passes_when_all_its_legs_do(policy, legs):
    result = verdict(policy, all_legs(policy))

    assert (result.state, len(result.cells[0].targets[0].legs)) == ("passed", legs)


@pytest.mark.parametrize(
    ("policy", "absent", "named"),
    [
        (SHARDS, [leg(shard=n) for n in (4, 5, 6)], "3 of its 6 legs: shard=4, shard=5, shard=6."),
        (SUITES, [leg(config="multi-gpu", shard=1)], "1 of its 4 legs: config=multi-gpu shard=1."),
        (PYTHONS, [leg(test_python="3.14t")], "1 of its 3 legs: test_python=3.14t."),
    ],
)
def test_legs_without_a_job_block_and_are_named_in_one_reason(policy, absent, named):
    jobs = all_legs(policy, {("gfx94X", key): None for key in absent})
    result = verdict(policy, jobs)

    [message] = messages(result)
    assert (codes(result), outcomes(result)["gfx94X"]) == (["test_missing"], "missing")
    assert message.endswith(named)
    assert verdict(policy, jobs, finished=False).state == "pending"


@pytest.mark.parametrize("end", ["failure", "cancelled", "skipped"])
@pytest.mark.parametrize("policy", [SHARDS, SUITES, PYTHONS])
def test_one_leg_that_did_not_succeed_blocks_its_target(policy, end):
    last = terms(policy).legs("gfx1151")[-1]
    result = verdict(policy, all_legs(policy, {("gfx1151", last): end}))

    assert outcomes(result) == {"gfx94X": "passed", "gfx1151": "failed", "gfx906": "bypassed"}


def test_a_leg_is_retried_alone_and_the_others_keep_their_result():
    jobs = all_legs(SHARDS, {("gfx94X", leg(shard=2)): "failure"})
    again = leg_job(SHARDS, "gfx94X", leg(shard=2), attempt=2, start=40)

    result = verdict(SHARDS, [*jobs, again], attempt=2)

    tries = [len(each.executions) for each in result.cells[0].targets[0].legs]
    assert (result.state, tries) == ("passed", [1, 2, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("end", "state"), [("failure", "blocked"), ("in_progress", "pending"), ("success", "passed")]
)
@pytest.mark.parametrize(
    ("pattern", "matrix", "own", "sibling"),
    [
        ("Test {family} (shard 1/2)", None, "Test {} (shard 1/2)", "Test gfx94X (shard 2/2)"),
        ("Test 01 / {family}", None, "Test 01 / {}", "Test 12 / gfx94X"),
        ("{family}, cuda 12.6", None, "{}, cuda 12.6", "gfx94X, cuda 13.0"),
        ("{family} #{shard}", "{ shard = [1] }", "{} #1", "gfx94X #2"),
        ("{family} {suite} 1/2", '{ suite = ["unit"] }', "{} unit 1/2", "gfx94X unit 2/2"),
        ("{family} {suite}", '{ suite = ["unit"] }', "{} unit", "gfx94X slow"),
    ],
)
def test_a_shard_or_variant_that_the_policy_does_not_list_must_pass_too(
    pattern, matrix, own, sibling, end, state
):
    tests = [job(own.format(family), start=20, steps=STEPS) for family in ("gfx94X", "gfx1151")]
    jobs = [build(), *tests, job(sibling, end, start=20)]

    result = verdict(with_legs(pattern, matrix), jobs, finished=end != "in_progress")

    assert (result.state, outcomes(result)["gfx1151"]) == (state, "passed")


def test_a_sibling_does_not_stand_in_for_the_job_that_the_policy_names():
    policy = with_legs("Test {family} 1", None)
    tests = [job(name, start=20, steps=STEPS) for name in ("Test gfx94X 2", "Test gfx1151 1")]

    assert codes(verdict(policy, [build(), *tests])) == ["test_missing"]


def test_shards_that_the_job_pattern_cannot_tell_apart_block():
    policy = with_legs("Test {family} {runner}", None)
    names = ("Test gfx94X shard 1", "Test gfx94X shard 2", "Test gfx1151 shard 1")

    result = verdict(policy, [build(), *(job(name, start=20, steps=STEPS) for name in names)])

    assert codes(result) == ["job_ambiguous"]
    assert "does not stand alone for one cell, family and leg" in messages(result)[0]


def test_a_name_that_is_cut_before_its_leg_blocks():
    policy = with_legs("Test {family} {runner} shard {shard}", "{ shard = [1, 2] }")
    cut = job(f"Test gfx94X {'x' * 100}"[:97] + "...", start=20, steps=STEPS)

    assert "job_ambiguous" in codes(verdict(policy, [*all_legs(policy), cut]))


@pytest.mark.parametrize(
    ("pattern", "matrix", "words"),
    [
        ("{family}", "{ shard = [1, 2] }", "test_job must hold {shard}"),
        ("{family} {shard}", None, "unknown placeholder '{shard}'"),
        ("{family} {shard}", "{ shard = [] }", "may not be empty"),
        ("{family} {shard}", "{ shard = 6 }", "must be a list"),
        ("{family} {torch}", "{ torch = [2.10] }", "in quotes"),
        ("{family} {python}", '{ python = ["3.12"] }', "Call it test_python"),
        ("{family} {test_python}", '{ test_python = ["py312"] }', "not a Python version"),
        ("{family} {a} {b}", "[{ a = [1], b = [1] }, { a = [2] }]", "a table lacks b"),
        ("{family} {a}", '{ a = [1], families = ["gfx94X"] }', "gives gfx1151 no leg"),
        ("{family} {a}", '{ a = [1], families = ["gfx94"] }', "Did you mean 'gfx94X'"),
        ("{family}", "[{}]", "lacks a key"),
        ("{family} {a} {b}", f"{{ a = {[*range(99)]}, b = [1, 2, 3] }}", "limit of 256 legs"),
    ],
)
def test_a_matrix_that_names_no_jobs_is_refused(pattern, matrix, words):
    with pytest.raises(BadInput) as error:
        load_policy(with_legs(pattern, matrix))

    assert words in str(error.value)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('must_install = ["torchvision"]', "not in packages or owns"),
        ("max_skipped = 90", "less than or equal to 1"),
        ('max_skipped = "50%"', "must be a number"),
        ("min_tests = 0", "greater than or equal to 1"),
    ],
)
def test_an_invalid_test_requirement_is_refused(line, words):
    with pytest.raises(BadInput, match=words):
        load_policy(adding("workflows.linux", line))


OTHERS = """version = 1
families = { FAMILIES }
workflows.w = { file = "w.yml", platform = "linux", WORKFLOW }
channels.c = { observe = ["push"], workflows = ["w"], python = ["3.12"], refs = ["nightly"] }
"""


@pytest.mark.parametrize(
    ("file", "families", "workflow", "status", "legs"),
    [
        (
            "jobs-3-of-6-shards.json",
            ["gfx94X-dcgpu"],
            'build_job = "Build | py {python} | torch {ref}", '
            'test_job = "Test PyTorch Full | {family} / default (shard {shard}/6)", '
            "test_matrix = { shard = [1, 2, 3, 4, 5, 6] }",
            1,
            6,
        ),
        (
            "jobs-one-wheel-many-stacks.json",
            ["T4", "A10"],
            'build_job = "build-wheels (ubuntu-22.04)", '
            'test_job = "CUDA {cuda} (linux-x64, {family}, {torch}) / test", test_matrix = ['
            '{ cuda = ["12.6.3"], torch = ["2.12.0"] }, { cuda = ["13.0.2"], torch = ["2.13.0"] }]',
            0,
            2,
        ),
    ],
)
def test_job_lists_of_other_projects_give_the_expected_legs_and_verdict(
    wheelgate, shared, tmp_path, file, families, workflow, status, legs
):
    known = ", ".join(f'{name}.runners.linux = "gpu"' for name in families)
    (policy := tmp_path / "p.toml").write_text(
        OTHERS.replace("FAMILIES", known).replace("WORKFLOW", workflow)
    )
    flags = ("--policy", policy, "--channel", "c", "--workflow", "w", "--json")

    result = wheelgate("verdict", shared / "inputs" / file, *flags)

    [cell] = json.loads(result.out)["cells"]
    assert (result.status, [len(cell["legs"][name]) for name in families]) == (
        status,
        [legs] * len(families),
    )
