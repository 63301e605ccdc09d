import pytest

from bot.gate.judge import judge
from bot.github.endings import ending_of
from bot.retries.attempts import next_attempt
from bot.retries.causes import Causes
from bot.retries.outcomes import RunOutcomes, job_outcomes
from bot.retries.triage import History, diagnose
from bot.sandbox.state.endings import ENDINGS, STEP_CANCELLED, STEP_FAILED
from bot.wheels.evidence import FailedTest
from tests.support.legs import SHARDS, all_legs, leg
from tests.support.policies import POLICY, adding
from tests.support.reruns import retry_case
from tests.support.runs import (
    REF,
    STEPS,
    at,
    build,
    codes,
    evidence,
    facts,
    gpu,
    green,
    junit,
    outcomes,
    recorded,
    terms,
)

TEST = "Run PyTorch tests"
CUT, FAILED, OPEN = ({"Set up job": "success", TEST: end} for end in ("cancelled", "failure", None))


def ended(how, family="gfx1151", name="", **fields):
    conclusion, message = ENDINGS[how]
    return gpu(family, conclusion, ending=ending_of([message.format(name)]), **fields)


def cause(job):
    return Causes(terms(), facts([job])).of(job)


def diagnoses(run, earlier=(), policy=POLICY):
    place = {"repository": "a/b", "channel": "c", "workflow": "w", "ref": REF}
    held = terms(policy)
    past = [
        RunOutcomes(
            **place, run_id=n, at=at(n), jobs=[*job_outcomes(judge(held, r), Causes(held, r))]
        )
        for n, r in enumerate(earlier)
    ]
    return diagnose(judge(held, run), Causes(held, run), History(past, {}))


def rerun(jobs, conclusion="failure", policy=POLICY, **fields):
    """The jobs of the next automatic attempt, and whether it takes all that failed."""
    case = retry_case(terms(policy), facts(jobs, **fields), conclusion=conclusion)
    attempt = next_attempt(case, case.automatic())
    return attempt and (sorted(attempt.rerun.jobs), attempt.job_id is None)


def names(*jobs):
    return sorted(job.name for job in jobs)


@pytest.mark.parametrize(
    "job",
    [
        gpu("gfx1151", "failure", steps=OPEN),
        gpu("gfx1151", "success", steps=STEPS | {TEST: None}),
        gpu("gfx1151", "failure", steps={}, runner_name="gpu-1"),
        gpu("gfx1151", "in_progress"),
    ],
)
def test_what_github_has_not_finished_writing_is_pending_for_ten_minutes(job):
    def read(minute):
        return facts([*green()[:2], job], read_at=at(minute), ended_at=at(30))

    assert (judge(terms(), read(39.9)).state, diagnoses(read(39.9))) == ("pending", ())
    assert codes(judge(terms(), read(39.9))) == ["unsettled"]
    assert judge(terms(), read(40)).state == "blocked"
    lost = [each.label == "infrastructure" for each in diagnoses(read(40))]
    assert lost == [not job.succeeded]


def test_nothing_is_rerun_while_github_is_still_writing_a_failures_steps():
    lost, lagging = ended("lost", "gfx94X", steps=OPEN), gpu("gfx1151", "failure", steps=OPEN)

    assert rerun([build(), lost, lagging], read_at=at(31)) is None
    assert rerun([build(), lost, gpu("gfx1151")], read_at=at(31)) == (names(lost), True)


@pytest.mark.parametrize(
    "job",
    [
        ended("time-out", steps=CUT),
        ended("time-out", steps=OPEN),
        ended("step time-out", steps=FAILED),
    ],
)
def test_a_time_out_is_a_real_failure_that_becomes_chronic_and_stops_no_other_retry(job):
    run, lost = facts([*green()[:2], job]), ended("lost", "gfx94X", steps=OPEN)

    assert (cause(job).kind, cause(job).text.startswith("timed out")) == ("real", True)
    assert "gfx1151 timed out" in judge(terms(), run).cells[0].reasons[0].message
    assert [each.label for each in diagnoses(run, [run, run])] == ["chronic"]
    assert rerun([build(), lost, job], job.conclusion) == (names(lost), False)


@pytest.mark.parametrize(
    "job",
    [
        ended("not acquired", steps={}, created_at=at(29)),
        ended("queue", steps={}),
        ended("shut down", steps=CUT),
        ended("shut down", steps=FAILED | {"Upload": "skipped", "Complete job": "success"}),
    ],
)
def test_every_way_of_losing_a_runner_is_retried(job):
    assert cause(job).kind == "infrastructure"
    assert rerun([*green()[:2], job], job.conclusion) == (names(job), True)


@pytest.mark.parametrize(
    "job",
    [
        ended("lost", steps=FAILED | {"Upload": None}),
        ended("shut down", steps=FAILED | {"Upload": "cancelled"}),
        ended("fail-fast", steps=FAILED | {"Upload": "cancelled"}),
    ],
)
def test_a_test_that_failed_before_its_runner_went_is_a_real_failure(job):
    assert (cause(job).kind, cause(job).step) == ("real", TEST)


@pytest.mark.parametrize(
    "job",
    [
        ended("person", name="ada", steps=CUT),
        ended("person", name="ada", steps={}, created_at=at(-300)),
        ended("concurrency", name="ci", steps=CUT),
        gpu("gfx1151", "cancelled", steps=CUT),
        ended("forced", name="ada", steps={}, created_at=at(15)),
        gpu("gfx1151", "cancelled", steps={}, created_at=at(15)),
        gpu("gfx1151", "cancelled", steps={}, created_at=at(-1500)),
    ],
)
def test_a_run_that_was_cancelled_on_purpose_is_left_alone(job):
    assert rerun([build(), ended("lost", "gfx94X", steps=OPEN), job], "cancelled") is None


@pytest.mark.parametrize(
    "job",
    [
        gpu("gfx1151", "queued"),
        gpu("gfx1151", "in_progress"),
        gpu("gfx1151", "failure", steps=OPEN),
        gpu("gfx1151", "failure", steps={}),
    ],
)
def test_a_cancelled_run_needs_a_cause_for_each_job_that_was_cut_short(job):
    assert rerun([build(), ended("not acquired", "gfx94X", steps={}), job], "cancelled") is None


@pytest.mark.parametrize("how", ["person", "forced"])
@pytest.mark.parametrize("also", [[], ["time-out"], ["lost"], ["not acquired"]])
def test_a_persons_cancel_counts_whatever_else_github_says(how, also):
    ending = ending_of([ENDINGS[each][1].format("ada") for each in (*also, how)])
    stopped = gpu("gfx1151", "cancelled", steps=CUT, ending=ending)

    assert rerun([build(), ended("lost", "gfx94X", steps=OPEN), stopped], "failure") is None


def test_a_job_that_got_no_runner_needs_no_annotation_in_a_run_that_was_not_cancelled():
    job = gpu("gfx1151", "cancelled", steps={}, created_at=at(15))

    assert rerun([*green()[:2], job], "failure") == (names(job), True)


@pytest.mark.parametrize(
    "step",
    [
        "Install wheelgate",
        "Run acme/wheelgate/config/action@v1",
        "Run acme/wheelgate/config/action/upload@v1",
    ],
)
def test_a_failed_client_step_is_infrastructure_unless_the_tests_went_wrong(step):
    def kind(steps):
        job = gpu("gfx1151", "failure", steps=steps)
        own_list = terms(adding("channels.nightly", 'retry = { setup_steps = ["Mount"] }'))
        return Causes(own_list, facts([job])).of(job).kind

    broken = {step: "failure"}
    assert kind(broken | {TEST: "skipped", "Record evidence": "failure"}) == "infrastructure"
    assert kind(STEPS | broken | {"Record evidence": "failure"}) == "infrastructure"
    assert kind(FAILED | broken) == kind(broken | FAILED) == "real"
    assert cause(ended("time-out", steps=CUT | broken)).text == "timed out"


def test_a_set_up_step_that_fails_after_a_time_out_hides_nothing():
    steps = CUT | {"Run actions/setup-python@v6": "failure"}

    assert cause(ended("time-out", steps=steps)).text == "timed out"


@pytest.mark.parametrize("steps", [CUT, {}, OPEN])
def test_a_fail_fast_victim_is_rerun_with_a_lost_job_but_not_with_a_real_failure(steps):
    sibling, lost = ended("fail-fast", steps=steps), ended("lost", "gfx94X", steps=OPEN)

    assert rerun([build(), lost, sibling]) == (names(lost, sibling), True)
    assert rerun([build(), gpu("gfx94X", "failure", steps=FAILED), sibling]) is None


@pytest.mark.parametrize("written", ["wheels-main", "'wheels-main'", "CI-refs/pull/7/merge"])
def test_the_reason_names_the_concurrency_group(written):
    run = facts([*green()[:2], ended("concurrency", name=written, steps=CUT)])

    [reason] = judge(terms(), run).cells[0].reasons
    assert "concurrency group '{}'".format(written.strip("'")) in reason.message


def test_only_githubs_own_annotations_say_why_a_job_ended():
    timed_out, lost = (ENDINGS[how][1] for how in ("time-out", "lost"))

    assert ending_of([STEP_FAILED, STEP_CANCELLED]) is None
    assert ending_of([lost, timed_out]).kind == ending_of([timed_out, lost]).kind == "timed_out"


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        (STEPS | {"Post Run actions/checkout@v5": "failure"}, "infrastructure"),
        ({"Get sources": "success"} | STEPS | {"Post Get sources": "failure"}, "infrastructure"),
        (STEPS | {"Stop containers": "failure"}, "infrastructure"),
        (STEPS | {"Post results": "failure"}, "real"),
        (FAILED | {"Post Run actions/checkout@v5": "failure"}, "real"),
        ({"Set up virtual environment": "failure"}, "real"),
        ({"Set up PyTorch": "failure"}, "real"),
        ({"Check output of the kernels": "failure"}, "real"),
        ({"Run actions/setup-python@v6": "failure"}, "infrastructure"),
        ({"Initialize containers": "failure"}, "infrastructure"),
    ],
)
def test_only_runner_steps_and_well_known_actions_count_as_infrastructure(steps, kind):
    assert cause(gpu("gfx1151", "failure", steps=steps)).kind == kind


@pytest.mark.parametrize(
    "job",
    [
        ended("queue", "gfx906", steps={}),
        gpu("gfx906", "cancelled", steps={}, created_at=at(15)),
        gpu("gfx906", "failure", steps={}),
    ],
)
def test_a_bypass_covers_a_job_that_got_no_runner_and_it_is_not_queued_again(job):
    lost = [ended("lost", family, steps=OPEN) for family in ("gfx94X", "gfx1151")]
    result = judge(terms(), facts([*green(), job]))

    assert (result.state, outcomes(result)["gfx906"]) == ("passed", "bypassed")
    assert rerun([build(), *lost, job]) == (names(lost[0]), False)


@pytest.mark.parametrize(
    "jobs",
    [
        [ended("lost", "gfx906", steps=OPEN)],
        [gpu("gfx906", "cancelled", steps={}, runner_name="gpu-1")],
        [gpu("gfx906", "failure", steps=FAILED), ended("queue", "gfx906", steps={}, attempt=2)],
    ],
)
def test_a_bypass_never_covers_a_job_that_ran(jobs):
    assert outcomes(judge(terms(), facts([*green(), *jobs])))["gfx906"] == "failed"


def test_each_leg_has_a_history_and_a_retry_of_its_own():
    def run(*shards):
        return facts(all_legs(SHARDS, {("gfx94X", leg(shard=n)): "failure" for n in shards}))

    found = diagnoses(run(1, 2), [run(), run(1), run(1)], SHARDS)
    jobs = list(run(1, 2).jobs)
    jobs[2] = jobs[2].replace(ending=ending_of([ENDINGS["lost"][1]]))

    assert [(each.leg, each.label) for each in found] == [
        ("shard=1", "chronic"),
        ("shard=2", "new"),
    ]
    assert rerun(jobs, policy=SHARDS) == (names(jobs[2]), False)


def test_a_flake_that_passed_within_its_job_is_kept_in_the_history():
    test = FailedTest(name="test_conv", message="Close.")
    flake = evidence("gfx1151", flaky_tests=1, flaky=(test,))
    flaked = recorded(green(), None, flake, but=["gfx1151"])
    failed = evidence("gfx1151", reports=(junit(failed=1),), failures=(test,))
    tonight = recorded([*green()[:2], gpu("gfx1151", "failure", steps=FAILED)], None, failed)

    assert [each.label for each in diagnoses(tonight, [flaked])] == ["flaky"]
    assert [each.label for each in diagnoses(tonight, [facts(green())])] == ["new"]
