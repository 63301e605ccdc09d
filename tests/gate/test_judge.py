"""The gate's rules, on jobs alone."""

import pytest

from bot.gate.judge import judge
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import (
    REF,
    STEPS,
    at,
    build,
    codes,
    facts,
    fanned,
    gpu,
    green,
    job,
    outcomes,
    terms,
    unnamed,
)

CELL_SCOPE = adding("channels.fanout", 'scope = "cell"')
BYPASSABLE = adding("families.gfx1151", "bypass_tests_for_releases = true")


def verdict(jobs, policy=POLICY, **fields):
    return judge(terms(policy), facts(jobs, **fields))


def fan_out(jobs, policy=POLICY, **fields):
    return judge(terms(policy, "fanout", "fanout"), facts(jobs, **fields))


def test_a_run_whose_targets_all_pass_or_are_bypassed_passes():
    result = verdict([*green(), job("Notify", "skipped")])

    assert (result.state, result.jobs_alone, result.shipments) == ("passed", True, [])
    assert outcomes(result) == {"gfx94X": "passed", "gfx1151": "passed", "gfx906": "bypassed"}


def test_a_verdict_on_jobs_alone_needs_name_patterns():
    assert "job_ambiguous" in codes(verdict(green(), unnamed()))


@pytest.mark.parametrize(
    "conclusion",
    ["failure", "cancelled", "skipped", "neutral", "timed_out", "action_required", "novel", None],
)
def test_any_job_conclusion_but_success_blocks(conclusion):
    tested = verdict([build(), gpu("gfx94X"), gpu("gfx1151", conclusion)])
    built = verdict([build(conclusion), gpu("gfx94X"), gpu("gfx1151")])

    assert (tested.state, outcomes(tested)["gfx1151"]) == ("blocked", "failed")
    assert (built.state, codes(built)) == ("blocked", ["build_failed"])


@pytest.mark.parametrize(
    "name",
    [
        "Test | ${{ matrix.family }} | ${{ matrix.runner }}",
        "Test | ${{matrix.family}} | r / Test PyTorch | ${{matrix.family}}",
        "Test",
    ],
)
def test_a_skipped_matrix_leaves_every_target_missing(name):
    result = verdict([build(), job(name, "skipped")])

    assert outcomes(result) == {"gfx94X": "missing", "gfx1151": "missing", "gfx906": "bypassed"}
    assert (result.state, result.other_jobs) == ("blocked", (name,))


def test_a_family_without_a_runner_is_untested():
    result = verdict(green(), changed("bypass_tests_for_releases = true", ""))

    assert (result.state, outcomes(result)["gfx906"]) == ("blocked", "untested")


def test_a_bypass_holds_only_on_its_platforms():
    policy = changed('{ linux = "" }', '{ linux = "", windows = "" }')
    policy = changed("releases = true", 'releases = ["windows"]', policy)

    assert outcomes(verdict(green(), policy))["gfx906"] == "untested"


def test_a_family_that_the_channel_does_not_test_is_untested():
    result = verdict(green()[:2], adding("channels.nightly", 'test = ["gfx94X"]'), finished=False)

    assert (result.state, outcomes(result)["gfx1151"]) == ("blocked", "untested")


def test_a_bypass_never_covers_a_test_that_ran():
    assert verdict([*green(), gpu("gfx906", "failure")]).state == "blocked"
    skipped_later = [gpu("gfx906", "failure"), gpu("gfx906", "skipped", attempt=2, start=40)]
    assert verdict([*green(), *skipped_later]).state == "blocked"


def test_a_bypassed_target_is_pending_until_the_run_ends():
    assert verdict(green()[:2], BYPASSABLE, finished=False).state == "pending"
    assert outcomes(verdict(green()[:2], BYPASSABLE))["gfx1151"] == "bypassed"


def test_a_cell_where_nothing_was_tested_never_passes():
    result = verdict([build()], adding("channels.nightly", 'families = ["gfx906"]'))

    assert (result.state, codes(result)) == ("blocked", ["nothing_tested"])


@pytest.mark.parametrize(
    ("steps", "code", "named"),
    [
        ({"Run PyTorch tests": "skipped"}, "step_skipped", "Run PyTorch tests"),
        ({}, "step_missing", "*Run PyTorch tests"),
        (
            {"(Linux) Run PyTorch tests": "success", "(Windows) Run PyTorch tests": "failure"},
            "step_failed",
            "(Windows) Run PyTorch tests",
        ),
    ],
)
def test_a_green_job_must_have_run_its_test_steps(steps, code, named):
    hollow = gpu("gfx1151", steps={"Run smoke tests": "success"} | steps)
    [reason] = verdict([*green()[:2], hollow]).cells[0].reasons

    assert (reason.code, reason.family, reason.blocks) == (code, "gfx1151", True)
    assert f"'{named}'" in reason.message


def test_one_step_of_a_pattern_may_be_skipped():
    steps = {"(Linux) Run PyTorch tests": "success", "(Windows) Run PyTorch tests": "skipped"}
    either = gpu("gfx1151", steps={"Run smoke tests": "success"} | steps)

    assert verdict([*green()[:2], either]).state == "passed"


@pytest.mark.parametrize("carried_over", [False, True])
def test_a_retry_of_the_failed_family_counts_and_is_shown(carried_over):
    first = [build(), gpu("gfx94X"), gpu("gfx1151", "failure")]
    copies = [each.replace(id=-each.id, run_attempt=2) for each in first[:2] if carried_over]
    result = verdict([*first, *copies, gpu("gfx1151", attempt=2, start=60)])

    assert result.state == "passed"
    assert [len(target.executions) for target in result.cells[0].targets] == [1, 2, 0]


def test_a_pass_that_fails_when_re_run_blocks():
    assert verdict([gpu("gfx1151", "failure", attempt=2, start=60), *green()]).state == "blocked"


def test_a_test_of_an_earlier_build_is_void():
    jobs = [*green(), build(attempt=2, start=60), gpu("gfx94X", attempt=2, start=80)]

    assert outcomes(verdict(jobs))["gfx1151"] == "missing"
    assert codes(verdict(jobs)) == ["test_void"]
    assert verdict(jobs, finished=False, attempt=2).state == "pending"


@pytest.mark.parametrize("change", [{"start": 9}, {"started_at": None}])
def test_a_test_that_may_have_begun_before_the_build_ended_is_void(change):
    assert codes(verdict([*green()[:2], gpu("gfx1151", **change)])) == ["test_void"]


def test_a_re_run_that_has_listed_no_jobs_yet_is_pending():
    assert verdict(green(), finished=False, attempt=2).state == "pending"


def test_a_partial_job_list_never_passes():
    result = verdict(green(), jobs_missing=1)

    assert (result.state, result.cells[0].state, result.shipping) == ("blocked", "blocked", [])


def test_two_jobs_for_one_target_block():
    assert codes(verdict([*green(), gpu("gfx1151", runner="other")])) == ["job_ambiguous"]


def test_the_pattern_alone_says_which_family_a_job_tests():
    policy = changed('"Test | {family}', '"Build | py {python} / Test | {family}')
    tests = [gpu("gfx94X", runner="linux-gfx1151"), gpu("gfx1151", "failure", runner="gfx94X")]
    jobs = [each.replace(name=f"Build | py 3.12 / {each.name}") for each in tests]

    result = outcomes(verdict([build(), *jobs], policy))

    assert (result["gfx94X"], result["gfx1151"]) == ("passed", "failed")


def test_a_queued_job_is_waiting_for_a_runner():
    result = verdict([*green()[:2], gpu("gfx1151", "queued")], finished=False)

    assert (result.state, codes(result)) == ("pending", ["waiting_for_runner"])


def test_a_job_that_outlives_its_run_blocks():
    assert verdict([*green()[:2], gpu("gfx1151", "in_progress")]).state == "blocked"


@pytest.mark.parametrize(
    "lagging", [gpu("gfx1151", steps=dict.fromkeys(STEPS)), gpu("gfx1151", "in_progress")]
)
@pytest.mark.parametrize(("minute", "state"), [(32, "pending"), (41, "blocked")])
def test_what_github_is_still_writing_waits_for_ten_minutes(lagging, minute, state):
    assert verdict([*green()[:2], lagging], ended_at=at(30), read_at=at(minute)).state == state


def test_a_run_without_jobs_is_pending_and_blocks_once_it_ends():
    assert (verdict([]).state, codes(verdict([]))) == ("blocked", ["no_cells"])
    assert verdict([], finished=False).state == "pending"


def test_a_dispatched_run_that_built_something_else_blocks():
    result = judge(terms(cells=(("3.13", REF),)), facts(green()))

    assert (result.state, result.shipping) == ("blocked", [])


def test_truncated_job_names_are_resolved_from_the_dispatch_inputs():
    ref = "someone/" + "long-" * 30
    cut = job(f"Build | py 3.12 | torch {ref}"[:97] + "...")
    tests = [gpu(family, runner="r" * 200) for family in ("gfx94X", "gfx1151")]
    tests = [t.replace(name=f"{t.name[:97]}... / {t.name.split(' / ')[1]}") for t in tests]

    assert judge(terms(cells=(("3.12", ref),)), facts([cut, *tests])).state == "passed"
    assert "job_ambiguous" in codes(verdict([cut, *tests]))


def test_one_blocked_cell_holds_the_run_unless_cells_ship_alone():
    jobs = [*fanned("3.12"), *fanned("3.13", built="failure")]

    assert fan_out(jobs).shipping == []
    assert [cell.python for cell in fan_out(jobs, CELL_SCOPE).shipping] == ["3.12"]


def test_a_fan_out_run_must_hold_every_python_and_every_listed_ref():
    whole = [*fanned("3.12"), *fanned("3.13")]
    two_refs = changed('["release/2.14"]', '["release/2.14", "release/2.15"]')

    assert fan_out(whole).state == "passed"
    assert codes(fan_out(fanned("3.12"))) == ["build_missing"]
    assert fan_out(fanned("3.12"), finished=False).state == "pending"
    assert codes(fan_out(whole, two_refs)) == ["build_missing"]


def test_a_run_cannot_ship_whole_unless_the_channel_lists_its_refs():
    unlisted = changed('refs = ["release/2.14"]', 'sources = ["stable"]')

    assert codes(fan_out([*fanned("3.12"), *fanned("3.13")], unlisted)) == ["refs_not_listed"]
