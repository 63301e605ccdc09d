import re

import pytest

from bot.doctor.runs import Sample, run_findings
from bot.gate.facts import Artifact
from tests.support.legs import PYTHONS, SHARDS, SUITES, all_legs, leg, leg_job
from tests.support.policies import adding, changed
from tests.support.runs import evidence, facts, job, records, terms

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

[channels.nightly]
refs = ["main"]
python = ["3.12"]
workflows = ["linux"]
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
"""
BUILD = "Build | linux | py 3.12 | main"
TESTS = ("Test | linux | sm80", "Test | linux | sm90")
NAMELESS = re.sub(r".*_job = .*", "", MINIMAL)


def run(*names, conclusion="success", step=("Run tests", "success"), more=()):
    """The jobs of a run, whose first is over before the others start."""
    jobs = [job(x, conclusion, start=20 * bool(n), steps=dict([step])) for n, x in enumerate(names)]
    return [*jobs, *more]


def findings(*runs, policy=MINIMAL, artifacts=None):
    """Each green build and test has its record, unless `artifacts` are given."""
    named = terms(MINIMAL if "_job = " not in policy else policy)
    samples = [
        Sample(terms(policy), facts(jobs, records(jobs, named) if artifacts is None else artifacts))
        for jobs in runs
    ]
    return list(run_findings("wheels.yml", samples))


def codes(*samples, **options):
    return [each.code for each in findings(*samples, **options)]


def test_patterns_are_checked_against_the_newest_run_with_a_green_build():
    assert codes(run(), run(BUILD, conclusion="failure"), run(BUILD, *TESTS), run("Old")) == []


def test_without_such_a_run_the_check_is_skipped_and_not_passed():
    assert codes() == codes(run(BUILD, conclusion="failure")) == ["no_recent_run"]


def test_another_platforms_run_of_the_same_workflow_is_not_a_pattern_mismatch():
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


def test_an_absent_family_is_named():
    [finding] = findings(run(BUILD, TESTS[0]))
    assert (finding.code, finding.message) == ("leg_missing", "A run like 7 is blocked by sm90.")


@pytest.mark.parametrize("policy", [MINIMAL, NAMELESS], ids=["patterns", "no patterns"])
class TestWithAndWithoutPatterns:
    def test_a_sound_run_has_no_findings(self, policy):
        assert codes(run(BUILD, *TESTS), policy=policy) == []

    def test_tests_that_leave_no_evidence_are_named_with_the_step_to_add(self, policy):
        jobs = run(BUILD, *TESTS)
        left = records(jobs, terms(MINIMAL), but=["sm90"])
        [finding] = findings(jobs, policy=policy, artifacts=left)
        assert (finding.level, finding.code) == ("error", "artifact_missing")
        assert "sm90" in finding.message
        assert "wheelgate test" in finding.remedy

    def test_a_run_with_no_record_at_all_is_an_error(self, policy):
        assert set(codes(run(BUILD, *TESTS), policy=policy, artifacts=())) == {"artifact_missing"}

    def test_an_expired_artifact_is_not_taken_for_a_missing_one(self, policy):
        gone = [Artifact(id=1, name="wheelgate-evidence", error="it has expired.")]
        assert codes(run(BUILD, *TESTS), policy=policy, artifacts=gone) == ["artifact_unreadable"]

    def test_evidence_for_a_leg_that_the_policy_lacks_is_an_error(self, policy):
        jobs = run(BUILD, *TESTS)
        extra = evidence("sm80", ref="main", axes={"shard": "2"})
        left = [*records(jobs, terms(MINIMAL)), extra]
        [finding] = findings(jobs, policy=policy, artifacts=left)
        assert (finding.code, "shard=2" in finding.remedy) == ("leg_unnamed", True)

    def test_the_line_for_red_jobs_holds_no_test_and_ends_the_warning(self, policy):
        runs = [
            run(BUILD, *TESTS, more=[job('say "hi"', "cancelled")]),
            run(
                BUILD, TESTS[0], more=[job(TESTS[1], "failure", start=20), job("sdist", "failure")]
            ),
            run("setup", conclusion="failure"),
        ]
        [finding] = findings(*runs, policy=policy)
        line = finding.remedy.partition("the workflow: ")[2]
        assert line == r'ignore_jobs = ["say \"hi\"", "sdist"]'
        assert codes(*runs, policy=adding("workflows.linux", line, policy)) == []

    def test_a_proposed_line_escapes_backticks_and_hidden_characters(self, policy):
        jobs = run(BUILD, *TESTS, more=[job("`lint`\u202e\u200b", "failure")])
        [finding] = findings(jobs, policy=policy)
        line = finding.remedy.partition("the workflow: ")[2]
        assert line == r'ignore_jobs = ["\U00000060lint\U00000060\U0000202e\U0000200b"]'
        assert codes(jobs, policy=adding("workflows.linux", line, policy)) == []

    def test_a_job_that_ends_long_after_the_tests_is_a_warning(self, policy):
        later = [job("docs", start=21), job("announce", start=60)]
        [finding] = findings(run(BUILD, *TESTS, more=later), policy=policy)
        assert finding.message == (
            "A release waits for 'announce', which in run 7 ended 40 min after the last test."
        )


def of_jobs(policy, jobs):
    return findings(jobs, policy=policy)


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
def test_a_leg_without_a_job_is_a_warning_that_names_its_family(policy, key, label):
    [finding] = of_jobs(policy, all_legs(policy, {("gfx94X", key): None}))
    assert (finding.level, finding.code) == ("warning", "leg_missing")
    assert "gfx94X" in finding.message
    assert label in finding.remedy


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
def test_a_job_that_is_no_leg_of_its_family_is_an_error(policy, key, label):
    [finding] = of_jobs(policy, [*all_legs(policy), leg_job(policy, "gfx1151", key)])
    assert (finding.level, finding.code) == ("error", "leg_unnamed")
    assert f"gfx1151 {label}" in finding.remedy


def test_a_missing_leg_is_found_even_if_job_names_do_not_identify_the_cell():
    policy = changed('build_job = "Build | py {python} | torch {ref}"', 'build_job = "B"', SHARDS)
    policy = changed('python = ["3.12"]\nsources', 'python = ["3.12", "3.13"]\nsources', policy)
    built, *tests = all_legs(policy)
    assert "leg_missing" in codes(
        [built.replace(name="B"), *tests[1:]], policy=policy, artifacts=()
    )


def test_an_untested_or_bypassed_family_gets_no_missing_leg_finding():
    jobs = [each for each in all_legs(SHARDS) if "gfx1151" not in each.name]
    assert of_jobs(adding("channels.nightly", 'test = ["gfx94X"]', SHARDS), jobs) == []
    bypassed = adding("families.gfx1151", "bypass_tests_for_releases = true", SHARDS)
    assert of_jobs(bypassed, jobs) == []
