import pytest

from bot.doctor.runs import Sample, run_findings
from bot.gate.facts import Job, Step
from bot.gate.terms import Terms
from bot.policy.load import load_policy
from tests.support.legs import PYTHONS, SHARDS, SUITES, all_legs, leg, leg_job, with_legs
from tests.support.policies import adding, changed

MINIMAL = """version = 1

[families]
sm80.runners = { linux = "linux-sm80" }
sm90.runners = { linux = "linux-sm90" }

[workflows.linux]
file = "wheels.yml"
platform = "linux"
build_job = "Build | linux | py {python} | {ref}"
test_job = "Test | linux | {family}"
test_steps = ["Run tests"]
require_evidence = true

[channels.nightly]
refs = ["main"]
python = ["3.12"]
workflows = ["linux"]
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
"""
BUILD = "Build | linux | py 3.12 | main"
TESTS = ("Test | linux | sm80", "Test | linux | sm90")
ARTIFACTS = ("wheelgate-manifest-1", "wheelgate-evidence-1")


def run(*names, conclusion="success", step=("Run tests", "success"), artifacts=ARTIFACTS):
    steps = (Step(name=step[0], conclusion=step[1]),)
    jobs = (
        Job(id=number, name=name, status="completed", conclusion=conclusion, steps=steps)
        for number, name in enumerate(names)
    )
    return Sample(4711, tuple(jobs), artifacts)


def findings(*samples, policy=MINIMAL):
    policy = load_policy(policy)
    terms = Terms(policy, policy.channels["nightly"], policy.workflows["linux"])
    return list(run_findings("wheels.yml", terms, samples))


def codes(*samples, **options):
    return [each.code for each in findings(*samples, **options)]


def test_the_newest_run_with_a_good_build_counts():
    assert codes(run(), run(BUILD, conclusion="failure"), run(BUILD, *TESTS), run("Old")) == []


def test_without_such_a_run_the_check_is_skipped_and_not_passed():
    assert codes() == codes(run(BUILD, conclusion="failure")) == ["no_recent_run"]


def test_another_platforms_run_of_the_same_file_says_nothing_against_the_patterns():
    table = MINIMAL.split("\n\n")[2].replace("linux", "windows")
    policy = MINIMAL.replace('"linux-sm80"', '"linux-sm80", windows = "w"') + table
    windows = run(BUILD.replace("linux", "windows"))
    assert codes(windows, policy=policy) == ["no_recent_run"]
    assert codes(windows) == ["job_unmatched"]


def test_a_pattern_that_fits_no_job_is_shown_beside_the_real_names():
    [finding] = findings(run(BUILD, "Test (sm80)"))
    assert "test_job" in finding.message
    assert "'Test (sm80)'" in finding.remedy
    [finding] = findings(run(BUILD, "gpu / Test | linux | sm80"))
    assert finding.remedy.endswith('test_job = "gpu / Test | linux | {family}"')


def test_a_green_job_whose_test_step_is_renamed_or_skipped_is_an_error():
    for step in (("Run the tests", "success"), ("Run tests", "skipped")):
        assert codes(run(BUILD, *TESTS, step=step)) == ["step_unmatched"]


def test_absent_families_twin_names_and_absent_artifacts_are_found():
    [finding] = findings(run(BUILD, TESTS[0]))
    assert "no test job for sm90" in finding.message
    assert codes(run(BUILD, *TESTS, TESTS[0])) == ["job_ambiguous"]
    assert codes(run(BUILD, *TESTS, artifacts=())) == ["artifact_missing"] * 2


def of_jobs(policy, jobs):
    return findings(Sample(4711, tuple(jobs), ARTIFACTS), policy=policy)


@pytest.mark.parametrize("policy", [SHARDS, SUITES, PYTHONS], ids=["shards", "suites", "pythons"])
def test_a_run_with_the_policys_own_legs_has_no_findings(policy):
    assert of_jobs(policy, all_legs(policy)) == []


@pytest.mark.parametrize(
    ("policy", "key", "label"),
    [
        (SHARDS, leg(shard=4), "shard=4"),
        (SUITES, leg(config="slow tests", shard=1), "config=slow tests shard=1"),
        (PYTHONS, leg(test_python="3.14t"), "test_python=3.14t"),
    ],
    ids=["shards", "suites", "pythons"],
)
def test_a_leg_without_a_job_is_an_error_that_names_its_family(policy, key, label):
    [finding] = of_jobs(policy, all_legs(policy, {("gfx94X", key): None}))
    assert (finding.level, finding.code) == ("error", "leg_missing")
    assert f"gfx94X ({label})" in finding.message


def test_a_leg_that_failed_is_not_missing():
    assert of_jobs(SHARDS, all_legs(SHARDS, {("gfx94X", leg(shard=4)): "failure"})) == []


@pytest.mark.parametrize(
    ("policy", "key", "label"),
    [
        (SHARDS, leg(shard=7), "shard=7"),
        (SUITES, leg(config="multi-gpu", shard=1), "config=multi-gpu shard=1"),
        (PYTHONS, leg(test_python="3.15"), "test_python=3.15"),
    ],
    ids=["shards", "suites", "pythons"],
)
def test_a_job_that_is_no_leg_of_its_family_is_a_warning(policy, key, label):
    [finding] = of_jobs(policy, [*all_legs(policy), leg_job(policy, "gfx1151", key)])
    assert (finding.level, finding.code) == ("warning", "leg_unnamed")
    assert f"gfx1151 ({label})" in finding.message


def test_a_pattern_that_spells_out_one_shard_leaves_the_others_unnamed():
    policy = with_legs("Full | {family} / default (shard 1/6)", None)
    [finding] = of_jobs(policy, all_legs(SHARDS))
    assert finding.code == "leg_unnamed"
    assert "Full | gfx1151 / default (shard 2/6)" in finding.message

    found = of_jobs(policy, all_legs(SHARDS, {("gfx94X", leg(shard=1)): None}))
    [missing] = [each for each in found if each.code == "leg_missing"]
    assert "no job for gfx94X (the one that test_job names)" in missing.message


def test_legs_are_checked_in_a_channel_of_many_cells_whose_job_names_hold_none():
    policy = changed('build_job = "Build | py {python} | torch {ref}"', 'build_job = "B"', SHARDS)
    policy = changed('python = ["3.12"]\nsources', 'python = ["3.12", "3.13"]\nsources', policy)
    built, *tests = all_legs(policy)
    assert [each.code for each in of_jobs(policy, [built.replace(name="B"), *tests[1:]])] == [
        "leg_missing"
    ]


def test_a_family_that_is_not_tested_or_may_bypass_its_tests_misses_no_legs():
    jobs = all_legs(SHARDS, {("gfx1151", leg(shard=4)): None})
    assert of_jobs(adding("channels.nightly", 'test = ["gfx94X"]', SHARDS), jobs) == []
    bypassed = adding("families.gfx1151", "bypass_tests_for_releases = true", SHARDS)
    assert of_jobs(bypassed, jobs) == []
