import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bot.builds.reading import without_idle_steps
from bot.gate.facts import Job
from bot.gate.judge import judge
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


@settings(max_examples=60)
@given(JOBS)
def test_dropping_the_green_steps_changes_no_verdict(job):
    assert verdict_with(*without_idle_steps([job], PATTERNS)) == verdict_with(job)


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
