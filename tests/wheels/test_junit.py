"""One report at a time. The samples are from the real tools: see junit/README.md."""

import pytest

from bot.errors import BadInput
from bot.wheels import junit
from tests.support.junit import SAMPLES, case, merged, reasons, sample, suite, totals

# tests, failed, skipped, flaky
EXPECTED = {
    "ctest": (10, 6, 3, 0),
    "gtest": (6, 2, 2, 0),
    "pytest": (6, 2, 2, 0),
    "pytest-collection-error": (1, 1, 0, 0),
    "pytest-exit": (1, 1, 0, 0),
    "pytest-first-try": (2, 1, 0, 0),
    "pytest-interrupted": (1, 1, 0, 0),
    "pytest-remainder": (1, 0, 0, 0),
    "pytest-reruns": (4, 2, 0, 1),
    "pytest-second-try": (1, 0, 0, 0),
    "pytest-subtests": (10, 1, 2, 0),
    "pytest-xdist": (6, 2, 2, 0),
    "pytest-xdist-crash": (3, 1, 0, 0),
    "pytest-xdist-crash-rerun": (3, 1, 0, 0),
    "pytest-xdist-reruns": (4, 2, 0, 1),
    "surefire": (5, 1, 1, 2),
    "unittest": (8, 5, 2, 0),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in SAMPLES.glob("*.xml")))
def test_what_each_tool_writes_is_counted(name):
    results = merged(sample(name))
    assert totals(results) == EXPECTED[name]
    assert (len(results.failures), len(results.flaky)) == EXPECTED[name][1::2]


@pytest.mark.parametrize(
    ("name", "test", "reason"),
    [
        ("ctest", "unbuilt", "Unable to find executable"),
        ("ctest", "no_input", "Required Files Missing"),
        ("ctest", "after_setup", "Fixture dependency failed"),
        ("ctest", "conv", "values differ"),
        ("ctest", "hangs", "The report gives no reason."),
        ("gtest", "Fit/1", "actual: 2 vs 2"),
        ("pytest", "test_twice", "wrong sum"),
        ("pytest-collection-error", "test_import", "collection failure: ModuleNotFoundError: No"),
        ("pytest-interrupted", "(outside any test)", "the run was interrupted"),
        ("pytest-reruns", "test_gives_up", "Failed, and was skipped when it ran again."),
        ("pytest-xdist-crash", "test_crash", "worker 'gw0' crashed"),
        ("surefire", "gemm", "no kernel"),
        ("unittest", "setUpClass (test_unit.Device)", "no device"),
    ],
)
def test_a_failure_has_its_reason(name, test, reason):
    assert reason in reasons(merged(sample(name)).failures)[test]


@pytest.mark.parametrize(
    ("report", "failed"),
    [
        (f'<testsuites failures="1">{suite(case("pass"))}{suite(failures=1)}</testsuites>', 1),
        (f'<testsuites errors="2">{suite(case("pass"), errors=0)}</testsuites>', 2),
        (suite(case("fail"), failures=2, errors=1), 3),
        (suite(case("pass"), "<error>no device</error>", errors=1), 1),
        (suite(case("pass", status="fail"), failures=1), 1),
        (suite(case('<rerun message="once"/>'), failures=1), 1),
    ],
)
def test_a_failure_in_a_suites_totals_but_in_no_test_case_counts_once(report, failed):
    assert totals(merged(report))[1] == failed


def test_a_declared_failure_is_not_excused_by_a_later_pass():
    results = merged(suite(case("pass"), at="01", failures=1), suite(case("pass"), at="09"))
    assert [each.message for each in results.failures] == [
        "The suite 'pytest' declares 1 failure that no case holds."
    ]


def test_a_failure_message_may_come_from_the_elements_text():
    traceback = "Traceback (most recent call last):\n" + "  File ...\n" * 900 + "OSError: busy\n"
    report = suite(
        case("<error>driver too old</error>", "init"),
        case('<failure message=" " type="Check">\n  <![CDATA[1 < 2]]>\n</failure>', "less"),
        case(f"<error>{traceback}</error>", "open"),
        case('<failure message="short">long</failure>', "both"),
    )
    assert reasons(merged(report).failures) == {
        "init": "driver too old",
        "less": "1 < 2",
        "open": "OSError: busy",
        "both": "short",
    }


@pytest.mark.parametrize(
    ("name", "flaky"),
    [
        ("pytest-reruns", {"test_flaky": ""}),
        ("pytest-xdist-reruns", {"test_flaky": ""}),
        ("surefire", {"conv": "values differ", "load": "busy"}),
    ],
)
def test_a_rerun_in_one_process_is_one_flaky_test(name, flaky):
    assert reasons(merged(sample(name)).flaky) == flaky


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        (['<rerun message="once"/>'], (1, 0, 0, 1)),
        (['<rerun message="once"/>', "pass"], (1, 0, 0, 1)),
        (['<rerun message="once"/>', "fail"], (1, 1, 0, 0)),
        (["<flakyFailure/><skipped/>"], (1, 1, 0, 0)),
        (["<rerunFailure/>"], (1, 1, 0, 0)),
        (["pass", "pass"], (2, 0, 0, 0)),
        (["pass", "skip"], (2, 0, 1, 0)),
        (["fail", "pass"], (2, 1, 0, 0)),
    ],
)
def test_a_repeated_test_name_is_a_rerun_only_if_the_report_marks_it(cases, expected):
    assert totals(merged(suite(*map(case, cases), tests=len(cases)))) == expected


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (sample("pytest")[:-30], "cut off"),
        (suite(failures="some"), "failures='some' is not a count"),
        ("<testsuite>" * 200, "deeper than the limit"),
        (suite(case("pass") * 9), "more than the limit of 8 cases"),
    ],
    ids=["cut", "count", "depth", "cases"],
)
def test_a_bad_report_is_refused_with_its_cause(report, cause, monkeypatch):
    monkeypatch.setattr(junit, "MAX_CASES", 8)
    with pytest.raises(BadInput, match=cause):
        merged(report)


@pytest.mark.parametrize(
    ("names", "counted", "tool", "failed"),
    [("ab", 1, "pytest", 1), ("abb", 1, "pytest", 1), ("abb", 2, "pytest", 0), ("ab", 1, "Ops", 0)],
)
def test_a_failed_try_whose_rerun_was_cut_short_is_no_pass(names, counted, tool, failed):
    report = suite(*(case("pass", name) for name in names), tests=counted, name=tool)
    assert totals(merged(report))[1] == failed
