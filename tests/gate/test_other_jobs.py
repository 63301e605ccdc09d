"""Jobs that are no planned build or leg: which cells they hold, and for how long."""

import pytest

from bot.gate.judge import judge
from tests.support.legs import SUITES, all_legs, leg, leg_job, with_legs
from tests.support.policies import POLICY, WITH_WINDOWS, adding
from tests.support.runs import (
    REF,
    STEPS,
    at,
    build,
    codes,
    evidence,
    facts,
    fanned,
    gpu,
    green,
    job,
    junit,
    manifest,
    of_job,
    recorded,
    terms,
    unnamed,
)

BYPASS = adding("families.gfx94X", "bypass_tests_for_releases = true")
BY_CELL = adding("channels.fanout", 'scope = "cell"')
AGAIN = {"attempt": 2, "start": 100}


@pytest.fixture(params=[str, unnamed], ids=["patterns", "no patterns"])
def verdict(request):
    def call(jobs, *more, policy=POLICY, names=(), **fields):
        run = recorded(jobs, terms(policy, *names), *more, **fields)
        return judge(terms(request.param(policy), *names), run)

    return call


def ignoring(name, policy=POLICY):
    return adding("workflows.linux", f'ignore_jobs = ["{name}"]', policy)


@pytest.mark.parametrize("end", ["failure", "cancelled", "timed_out", "neutral", "novel"])
def test_a_red_job_blocks_unless_it_is_ignored(verdict, end):
    jobs = [*green(), job("Build the sdist", end)]

    [reason] = verdict(jobs).cells[0].reasons

    assert (reason.code, "list it in ignore_jobs" in reason.message) == ("job_failed", True)
    assert [each.job.name for each in verdict(jobs).failed_jobs] == ["Build the sdist"]
    assert verdict(jobs, policy=ignoring("* sdist")).state == "passed"
    assert verdict(jobs, policy=ignoring("sdist")).state == "blocked"


def test_an_ignored_failure_is_listed_until_it_passes(verdict):
    jobs = [*green(), job("Lint", "failure", steps=STEPS)]

    def listed(end):
        return verdict([*jobs, job("Lint", end, **AGAIN)], policy=ignoring("Lint")).other_failed

    assert (listed("skipped"), listed("success")) == (("Lint",), ())


def test_ignore_jobs_covers_no_job_that_left_a_record(verdict):
    red = gpu("gfx1151", "failure")

    result = verdict([*green()[:2], red], evidence("gfx1151", **of_job(red)), policy=ignoring("*"))

    assert codes(result) == ["test_failed"]


@pytest.mark.parametrize("name", [gpu("gfx942").name, "GPU tests | gfx94X", "GPU tests"])
@pytest.mark.parametrize(
    ("again", "finished", "state"),
    [
        ("skipped", True, "blocked"),
        ("cancelled", True, "blocked"),
        ("queued", True, "blocked"),
        ("queued", False, "pending"),
        ("success", True, "passed"),
    ],
)
def test_no_bypass_covers_a_failure_under_another_name(verdict, name, again, finished, state):
    jobs = [build(), gpu("gfx1151"), job(name, "failure", steps=STEPS), job(name, again, **AGAIN)]

    assert verdict(jobs, policy=BYPASS, finished=finished, but=["gfx942"]).state == state


def test_jobs_with_the_same_name_cannot_hide_a_failure_by_skipping_or_passing(verdict):
    first = [job("Check", "failure", steps=STEPS), job("Check")]

    for again in (["skipped", "success"], ["success", "skipped"], ["success"]):
        jobs = [*green(), *first, *(job("Check", end, **AGAIN) for end in again)]
        assert codes(verdict(jobs)) == ["job_failed"]


@pytest.mark.parametrize("suite", ["slow", "slow tests", "multi-gpu"])
@pytest.mark.parametrize("pattern", ["Test {family} {suite}", "Test {family}-{suite}"])
def test_a_leg_that_the_policy_lacks_may_be_skipped_and_may_not_fail(verdict, pattern, suite):
    policy = with_legs(pattern, '{ suite = ["unit"] }')

    def reasons(end):
        further = leg_job(policy, "gfx94X", leg(suite=suite), end)
        return verdict([*all_legs(policy), further], policy=policy).cells[0].reasons

    assert [(each.code, each.family) for each in reasons("failure")] == [("job_failed", "gfx94X")]
    assert reasons("skipped") == ()


@pytest.mark.parametrize("policy", [SUITES, with_legs("Test {family} ({n})", "{ n = [1, 2] }")])
@pytest.mark.parametrize("start", ["Test docs (ubuntu-24.04, ", "Test gfx docs, ", "Lint all "])
def test_a_truncated_name_that_fits_no_planned_value_is_an_unrelated_job(policy, start):
    name = (start + "ab" * 50)[:97] + "..."

    result = judge(terms(policy), facts([*all_legs(policy), job(name)]))

    assert (result.state, result.other_jobs) == ("passed", (name,))


@pytest.mark.parametrize(
    ("name", "shipping"),
    [
        ("docs py3.13", ["3.12"]),
        (f"3.12 {REF} gfx906", ["3.13"]),
        ("docs py3.1", []),
        ("docs 3.13t", []),
        ("3.12 against 3.13", []),
        ("docs", []),
    ],
)
def test_a_red_job_holds_the_cells_that_its_name_does_not_rule_out(verdict, name, shipping):
    jobs = [*fanned("3.12"), *fanned("3.13"), job(name, "failure", steps=STEPS)]

    result = verdict(jobs, policy=BY_CELL, names=("fanout", "fanout"))

    assert [cell.python for cell in result.shipping] == shipping


@pytest.mark.parametrize("name", ["gfx94X", "gfx942"])
def test_an_excluded_familys_job_counts_only_if_that_family_was_staged(verdict, name):
    policy = POLICY + '[[exclude]]\nfamilies = ["gfx94X"]'
    jobs = [build(), gpu("gfx1151"), job(f"Test {name}", "failure", steps=STEPS)]

    staged = judge(terms(policy), facts(jobs, [manifest(), evidence("gfx1151")]))

    assert verdict(jobs, policy=policy).state == "passed"
    assert "job_failed" in codes(staged)


def test_another_workflows_job_in_the_same_run_counts(verdict):
    jobs = [*green(), job("Win test gfx1151", "failure", steps=STEPS)]

    assert codes(verdict(jobs, policy=WITH_WINDOWS)) == ["job_failed"]
    assert codes(verdict(jobs, policy=ignoring("Win *", WITH_WINDOWS))) == []


@pytest.mark.parametrize(
    ("end", "failed", "built", "state"),
    [
        ("failure", 0, False, "blocked"),
        ("success", 3, False, "blocked"),
        ("in_progress", 0, False, "pending"),
        ("success", 0, False, "passed"),
        ("skipped", 0, False, "passed"),
        ("failure", 3, True, "passed"),
    ],
)
def test_a_test_job_whose_cell_has_no_build_affects_every_cell(end, failed, built, state):
    """One abi3 wheel is built for 3.12, and tested on 3.13 too."""
    held = terms(BY_CELL, "fanout", "fanout")
    jobs = [*fanned("3.12"), *fanned("3.13")[:built]]
    test = job(f"py 3.13 | {REF} / Test | gfx1151", end, start=20, steps=STEPS)
    proofs = [evidence("gfx1151", python="3.13", reports=(junit(failed=failed),))] * bool(failed)
    artifacts = recorded(jobs, held, *proofs).artifacts

    result = judge(held, facts([*jobs, test], artifacts, finished=state != "pending"))

    assert result.cells[0].state == state


@pytest.mark.parametrize(
    ("others", "code"),
    [([job("Audit", "queued")], "other_job_running"), ([], "run_pending")],
    ids=["queued", "yet to appear"],
)
def test_a_release_waits_for_the_runs_end(verdict, others, code):
    policy = adding("channels.nightly", 'families = ["gfx94X", "gfx1151"]')

    result = verdict([*green(), *others], policy=policy, finished=False, read_at=at(600))

    assert (result.state, codes(result)) == ("pending", [code])


@pytest.mark.parametrize(
    ("name", "minute", "shipping", "settles"),
    [
        ("docs 3.13", 31, [], at(32)),
        ("docs 3.13", 32, ["3.12"], None),
        ("docs", 600, [], None),
    ],
)
def test_a_cell_waits_for_each_job_that_may_concern_it(verdict, name, minute, shipping, settles):
    jobs = [*fanned("3.12"), *fanned("3.13"), job(name, "queued")]
    fields = {"names": ("fanout", "fanout"), "finished": False, "read_at": at(minute)}

    result = verdict(jobs, policy=BY_CELL, **fields)

    assert ([cell.python for cell in result.shipping], result.settles_at) == (shipping, settles)


@pytest.mark.parametrize(
    ("policy", "end", "minute", "state"),
    [
        (BYPASS, "queued", 32, "passed"),
        (BYPASS, "queued", 31, "pending"),
        (BYPASS, "in_progress", 600, "pending"),
        (POLICY, "queued", 600, "pending"),
    ],
)
def test_a_bypassed_familys_dead_pool_is_not_waited_for(verdict, policy, end, minute, state):
    jobs = [build(), gpu("gfx1151"), gpu("gfx94X", end, steps={})]

    assert verdict(jobs, policy=policy, finished=False, read_at=at(minute)).state == state


def test_a_bypassed_familys_job_may_end_without_a_runner(verdict):
    jobs = [build(), gpu("gfx1151"), gpu("gfx94X", "cancelled", steps={})]

    assert [verdict(jobs, policy=each).state for each in (BYPASS, POLICY)] == ["passed", "blocked"]
