"""A test that is tried again in a new process, with a report of its own."""

import random

import pytest

from tests.support.junit import case, merged, reasons, sample, suite, totals


def test_a_failure_that_passes_in_a_new_process_is_flaky():
    results = merged(*map(sample, ["pytest-second-try", "pytest-remainder", "pytest-first-try"]))
    assert totals(results) == (3, 0, 0, 1)
    assert [report.tests for report in results.reports] == [1, 1, 1]
    assert reasons(results.flaky)["test_conv"].startswith("AssertionError: values differ")


def test_unittest_reports_are_ordered_by_their_test_case_timestamps():
    def report(result, second):
        listed = case(result, timestamp=f"2026-01-05T10:00:{second}")
        return suite(listed, name=f"Ops-202601051000{second}")

    assert totals(merged(report("pass", "07"), report("fail", "05"))) == (1, 0, 0, 1)
    assert totals(merged(report("pass", "05"), report("fail", "07"))) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("tries", "expected"),
    [
        ("fail fail pass", (1, 0, 0, 1)),
        ("fail pass skip", (1, 0, 0, 1)),
        ("pass fail", (1, 1, 0, 0)),
        ("fail pass fail", (1, 1, 0, 0)),
        ("fail skip", (1, 1, 0, 0)),
        ("pass skip", (1, 0, 0, 0)),
        ("skip skip", (1, 0, 1, 0)),
    ],
)
def test_the_last_try_that_ran_counts(tries, expected):
    reports = [suite(case(result), at=f"0{n}") for n, result in enumerate(tries.split())]
    assert totals(merged(*reversed(reports))) == expected
    assert totals(merged(f"<testsuites>{''.join(reports)}</testsuites>")) == expected


@pytest.mark.parametrize(
    ("failure", "success", "cause"),
    [
        ({}, {}, "cannot be ordered"),
        ({}, {"at": "09"}, "cannot be ordered"),
        ({"at": "01"}, {"at": "soon"}, "cannot be ordered"),
        ({"at": "01"}, {"at": "09Z"}, "cannot be ordered"),
        ({"timestamp": "1970-01-01T00:00:00"}, {"at": "09"}, "cannot be ordered"),
        ({"at": "01"}, {"at": "01"}, "at the same time"),
        ({"at": "01"}, {"at": "01.5"}, "at the same time"),
        ({"at": "01.5", "time": "30"}, {"at": "09.5"}, "at the same time"),
    ],
)
def test_a_pass_that_is_not_provably_later_does_not_clear_a_failure(failure, success, cause):
    results = merged(suite(case("fail"), **failure), suite(case("pass"), **success))
    assert totals(results) == (1, 1, 0, 0)
    assert cause in results.failures[0].message
    assert results.failures[0].message.endswith("values differ")


def test_tries_in_different_time_zones_are_ordered_by_their_instants():
    failure = suite(case("fail"), at="01Z")
    passed_before = merged(failure, suite(case("pass"), at="09+01:00"))
    assert totals(passed_before) == (1, 1, 0, 0)
    assert passed_before.failures[0].message == "values differ"  # Their order is in no doubt.
    assert totals(merged(failure, suite(case("pass"), at="00-01:00"))) == (1, 0, 0, 1)


@pytest.mark.parametrize(
    "other",
    [
        suite(case("pass", classname="Other"), at="09"),
        suite(case("pass", "conv[half]"), at="09"),
        suite(case("pass", file="other.py"), at="09"),
        suite(case("pass", value_param="2"), at="09"),
        suite(case("pass"), at="09", name="cpu"),
        suite(case("pass"), at="09", hostname="other"),
        suite(suite(case("pass"), at="09"), name="outer"),
        suite(case("pass"), case("skip"), at="09", tests=2),
    ],
)
def test_another_test_of_the_same_name_hides_no_failure(other):
    assert totals(merged(suite(case("fail"), at="01"), other))[1::2] == (1, 0)


def test_reports_in_different_folders_are_of_different_tests():
    failed, passed = suite(case("fail"), at="01"), suite(case("pass"), at="09")
    results = merged(**{"nccl/a.xml": failed, "gloo/b.xml": passed})
    assert totals(results) == (2, 1, 0, 0)
    assert "passed in another folder" in results.failures[0].message


def runs_of(story):
    """Reports in the order of time, from `NAME: TEST...; ...`. `!` is a failure, `?` a skip."""
    reports = {}
    for second, run in enumerate(story.split("; ")):
        name, *tests = run.replace(":", "").split()
        cases = [case({"!": "fail", "?": "skip"}.get(test[-1], "pass"), test[0]) for test in tests]
        reports[f"{name}.xml"] = suite(*cases, at=f"0{second}")
    return reports


@pytest.mark.parametrize(
    "story",
    [
        pytest.param("main: a b! c; again: b", id="only the failed test"),
        pytest.param("one: a b! c!; two: b c!; three: c", id="twice"),
        pytest.param("smoke: a b!; full: c d! e; again: b d", id="of two reports at once"),
        pytest.param("try1: a b!; try2: b c", id="and those not yet reached"),
        pytest.param("ops: b!; ops-retry: b", id="where nothing had passed"),
        pytest.param("gpu0: b!; gpu0-rerun_1: b!; gpu0-rerun_2: b", id="with numbered retries"),
        pytest.param("ops-7c1e: a b! c; ops-02af: b", id="under a random name"),
        pytest.param("ops-9f3a71c2: b! c!; ops-12345678: b c", id="of nothing but failures"),
        pytest.param("gpu: a b! c; again: b; cpu: a b c", id="beside another configuration"),
        pytest.param("ops-7c1e: a b!; ops-02af: a b", id="of all, by a runner that names reports"),
    ],
)
def test_a_retry_excuses_a_failure(story):
    results = merged(**runs_of(story))
    assert results.failures == ()
    assert "b" in reasons(results.flaky)


@pytest.mark.parametrize(
    ("story", "cause"),
    [
        ("gpu: a b!; cpu: a b", "cpu.xml is not taken for a retry: it repeats tests that had"),
        ("gpu: a b!; cpu: a? b", "it repeats"),
        ("rocm-7100: a b!; rocm-7200: a b", "it repeats"),
        ("gpu-7c1e: a b!; cpu-02af: a b", "it repeats"),
        ("bf16: a b!; fp16: a b", "it repeats"),
        ("gpu: a b! c; cpu: a b! c; cpu-retry: b", "cpu.xml is not taken for a retry"),
        ("part1: b! a; part2: b c", "it adds tests"),
        ("gpu: b!; cpu: b", "Name a retry like gpu-retry.xml"),
        ("gpu0: b!; gpu1: b", "Name a retry like gpu0-retry.xml"),
        ("cu126: b!; cu130: b c", "its name differs"),
        ("gpu0: b!; gpu1-retry: b", "its name differs"),
        ("a100: b!; b200: b", "its name differs"),
        ("a100: a b!; b200: a b", "it repeats"),
        ("ops-910b: a b!; ops-4090d: a b", "it repeats"),
        ("ops-7c1e: a b! c; ops-02af: a b c", "it repeats"),
        ("ops-7c1e: b! a; ops-02af: b c", "it adds tests"),
        ("audio: b!; core: b c", "its name differs"),
        ("audio: a b!; core: b c", "its name differs"),
    ],
)
def test_a_pass_of_another_configuration_or_project_excuses_nothing(story, cause):
    results = merged(**runs_of(story))
    assert totals(results)[1::2] == (1, 0)
    assert cause in reasons(results.failures)["b"]
    assert reasons(results.failures)["b"].endswith("its own folder. values differ")
    assert results.reports[0].failed == 1


def test_a_similarly_named_suite_does_not_clear_the_failures_of_a_completed_run():
    assert totals(merged(**runs_of("ops-7c1e: a b! c!; ops-02af: a b c"))) == (3, 2, 0, 0)


def test_a_failed_rerun_that_looks_like_a_pass_does_not_spoil_the_retry():
    first = suite(case("pass", "add"), case("pass"), case("fail"), at="01", tests=2)
    assert totals(merged(first, suite(case("pass"), at="09"))) == (2, 0, 0, 1)


def test_two_configurations_in_one_file_are_no_retry():
    both = "".join(runs_of("gpu: a b!; cpu: a b").values())
    assert totals(merged(f"<testsuites>{both}</testsuites>")) == (2, 1, 0, 0)


def test_a_same_named_pass_in_another_native_test_program_is_not_a_retry():
    failed, passed = case("fail", status="run"), case("pass", status="run")
    results = merged(suite(failed, at="01"), suite(passed, at="09"))
    assert totals(results) == (2, 1, 0, 0)
    assert "nothing shows that to be a retry" in results.failures[0].message


def test_neither_order_nor_random_names_matter_and_a_last_failure_is_never_lost():
    chance, seen = random.Random(1), set()
    results_of = ["pass", "skip"], ["pass", "fail", "fail", "skip"]
    for _ in range(150):
        runs = [
            (
                chance.choice([None, 1, 2, 2, 3, 4, 5]),
                # As under PyTorch's runner, a failure is the last test of its run.
                dict(zip(chance.sample("abc", 2), map(chance.choice, results_of), strict=True)),
            )
            for _ in range(chance.randint(1, 5))
        ]
        reports = [
            suite(*(case(result, test) for test, result in ran.items()), at=at and f"0{at}")
            for at, ran in runs
        ]
        results = merged(**{f"ops-{chance.randbytes(8).hex()}.xml": each for each in reports})
        chance.shuffle(reports)
        renamed = merged(**{f"ops-{chance.randbytes(8).hex()}.xml": each for each in reports})
        assert totals(renamed) == totals(results)
        assert (renamed.failures, renamed.flaky) == (results.failures, results.flaky)

        expected = {}
        for test in {test for _, ran in runs for test in ran}:
            fails, passes = (
                [at for at, ran in runs if ran.get(test) == result] for result in ("fail", "pass")
            )
            excused = all(any(f and p and p > f for p in passes) for f in fails)
            if fails:
                expected[test] = "flaky" if excused else "failed"
            else:
                expected[test] = "passed" if passes else "skipped"
        kinds = list(expected.values())
        assert totals(results) == (len(kinds), *map(kinds.count, ("failed", "skipped", "flaky")))
        assert set(reasons(results.failures)) == {t for t in expected if expected[t] == "failed"}
        seen.update(kinds)
    assert seen == {"passed", "failed", "skipped", "flaky"}
