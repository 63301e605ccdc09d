import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bot.gate.facts import Job
from bot.gate.judge import judge
from bot.tracking.steps import event_steps, with_presumed_steps, without_idle_steps
from tests.support.runs import STEPS, build, codes, facts, gpu, outcomes, terms

TERMS = terms()
PATTERNS = TERMS.workflow.test_steps
NAMES = [*STEPS, "Windows: Run PyTorch tests", "Set up job", "Check out", "Upload artifact"]
ENDS = st.sampled_from(["success", "success", "skipped", "failure", None])
JOBS = st.builds(
    lambda conclusion, steps: gpu("gfx94X", conclusion, steps=steps, runner_name="r"),
    st.sampled_from(["success", "failure", "in_progress"]),
    st.dictionaries(st.sampled_from(NAMES), ENDS),
)


def verdict_with(job):
    verdict = judge(TERMS, facts([build(), job, gpu("gfx1151")], read_at=job.completed_at))
    return outcomes(verdict), codes(verdict)


def as_told(job, known=()):
    event = job.model_dump(mode="json")
    stored = Job.model_validate(event | {"steps": event_steps(event)})
    return with_presumed_steps([stored], known, PATTERNS)[0]


@settings(max_examples=60)
@given(JOBS)
def test_idle_steps_change_no_verdict(job):
    assert verdict_with(*without_idle_steps([job], PATTERNS)) == verdict_with(job)


def test_an_event_keeps_few_of_95_steps_and_still_shows_a_pass():
    job = gpu("gfx94X", steps={f"Step {n}": "success" for n in range(93)} | STEPS)

    assert len(event_steps(job.model_dump(mode="json"))) == 1
    assert verdict_with(as_told(job)) == verdict_with(job)
    assert verdict_with(job)[0]["gfx94X"] == "passed"


def test_an_event_still_shows_a_test_step_that_failed_or_was_skipped():
    for end, code in (("failure", "step_failed"), ("skipped", "step_skipped")):
        job = gpu("gfx94X", steps={"Set up job": "success"} | STEPS | {"Run PyTorch tests": end})
        assert verdict_with(as_told(job))[1] == verdict_with(job)[1] == [code]


def test_a_step_that_green_jobs_are_known_to_skip_is_no_alarm():
    steps = {"Set up job": "success", "Windows: Run PyTorch tests": "skipped"} | STEPS
    job = gpu("gfx94X", steps=steps)

    assert verdict_with(as_told(job, known=[gpu("gfx1151", steps=steps)])) == verdict_with(job)


def parsed_steps(*steps):
    return Job.model_validate({"id": 1, "name": "a", "status": "completed", "steps": steps}).steps


def test_jobs_share_equal_steps_unless_the_name_is_long():
    ends = ["success", "skipped", None]
    steps = [{"name": name, "conclusion": end} for name in ("Test", "x" * 300) for end in ends]
    first, second = parsed_steps(*steps), parsed_steps(*steps)

    assert [step.model_dump() for step in second] == steps
    assert [a is b for a, b in zip(first, second, strict=True)] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("step", [7, {}, {"name": []}, {"name": "a", "conclusion": []}])
def test_a_malformed_step_is_refused(step):
    with pytest.raises(ValidationError, match=r"steps\.0"):
        parsed_steps(step)
