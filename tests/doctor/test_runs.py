from bot.doctor.runs import Sample, run_findings
from bot.examples import example
from bot.gate.facts import Job, Step
from bot.gate.terms import Terms
from bot.policy.load import load_policy

MINIMAL = example("minimal.toml")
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


def test_a_green_job_whose_test_step_is_renamed_or_skipped_is_an_error():
    for step in (("Run the tests", "success"), ("Run tests", "skipped")):
        assert codes(run(BUILD, *TESTS, step=step)) == ["step_unmatched"]


def test_absent_families_twin_names_and_absent_artifacts_are_found():
    [finding] = findings(run(BUILD, TESTS[0]))
    assert "no test job for sm90" in finding.message
    assert codes(run(BUILD, *TESTS, TESTS[0])) == ["job_ambiguous"]
    assert codes(run(BUILD, *TESTS, artifacts=())) == ["artifact_missing"] * 2
