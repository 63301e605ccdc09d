"""What one job's state means."""

from typing import Literal

from bot.gate.facts import EndingKind, Job, RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.verdict import Outcome
from bot.policy.patterns import matches

Judgement = tuple[Outcome, list[Reason]]

_CODES = {
    "build": (Code.BUILD_FAILED, Code.BUILD_UNFINISHED, Code.BUILD_RUNNING),
    "test": (Code.TEST_FAILED, Code.TEST_UNFINISHED, Code.TEST_RUNNING),
}
_ENDINGS = {
    "failure": "failed",
    "cancelled": "was cancelled",
    "skipped": "was skipped",
    "timed_out": "timed out",
}
_ANNOTATED = {
    EndingKind.FAIL_FAST: "was cancelled by fail-fast",
    EndingKind.TIMED_OUT: "timed out",
    EndingKind.QUEUE_EXPIRED: "got no runner",
    EndingKind.NOT_ACQUIRED: "got no runner",
    EndingKind.RUNNER_LOST: "lost its runner",
}


def blocked(outcome: Outcome, code: Code, message: str, family: str | None) -> Judgement:
    return outcome, [Reason(code=code, message=message, family=family)]


def waiting(code: Code, message: str, family: str | None) -> Judgement:
    return "pending", [Reason(code=code, message=message, family=family, blocks=False)]


def in_run(facts: RunFacts) -> str:
    return f"in run {facts.run_id}" if facts.run_id else "in this run"


def unless_succeeded(
    job: Job, facts: RunFacts, kind: Literal["build", "test"], subject: str, family: str | None
) -> Judgement | None:
    """Why a `build` or `test` job does not count as a success, if it does not."""
    failed, unfinished, running = _CODES[kind]
    if facts.is_unsettled(job):
        message = f"{subject} has ended, and GitHub is still writing its result."
        return waiting(Code.UNSETTLED, message, family)
    if job.done and not job.succeeded:
        ending = _in_words(job)
        step = next((s.name for s in job.steps or () if s.conclusion == "failure"), None)
        where = f" in step '{step}'" if step else ""
        advice = "Mend the cause, or retry it."
        return blocked("failed", failed, f"{subject} {ending}{where}. {advice}", family)
    if job.done:
        return None
    if facts.finished:
        message = f"{subject} had not ended when the run did. Retry it."
        return blocked("failed", unfinished, message, family)
    if job.status == "in_progress":
        return waiting(running, f"{subject} is running.", family)
    return waiting(Code.WAITING_FOR_RUNNER, f"{subject} is waiting for a runner.", family)


def _in_words(job: Job) -> str:
    kind = job.ending.kind if job.ending else None
    if job.ending and kind == EndingKind.CONCURRENCY:
        return f"was cancelled for a newer run of the concurrency group '{job.ending.group}'"
    if kind in _ANNOTATED:
        return _ANNOTATED[kind]
    return _ENDINGS.get(job.conclusion or "", f"ended as '{job.conclusion}'")


def step_faults(
    job: Job, patterns: tuple[str, ...], family: str, *, must_run: bool
) -> list[Reason]:
    """Why a job fails `test_steps`: a step failed or, with `must_run`, none succeeded."""
    reasons = []
    for pattern in patterns:
        steps = [step for step in job.steps or () if matches(pattern, step.name)]
        failed = [step for step in steps if step.conclusion not in ("success", "skipped")]
        if failed:
            code, fault = Code.STEP_FAILED, f"step '{failed[0].name}' did not succeed. Read its log"
        elif not must_run:
            continue
        elif not steps:
            code, fault = Code.STEP_MISSING, f"it has no step '{pattern}'. Check test_steps"
        elif all(step.conclusion == "skipped" for step in steps):
            code, fault = Code.STEP_SKIPPED, f"step '{steps[0].name}' was skipped. Check its `if`"
        else:
            continue
        message = f"The test job of {family} is green, but {fault}."
        reasons.append(Reason(code=code, message=message, family=family))
    return reasons
