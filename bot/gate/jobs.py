"""Turning one job's status, conclusion and steps into an outcome and reasons."""

from typing import Any, Literal

from bot.gate.facts import GREEN, EndingKind, Job, RunFacts
from bot.gate.histories import JobHistory
from bot.gate.reasons import Code, Reason
from bot.gate.verdict import Outcome
from bot.stars import matches

Judgement = tuple[Outcome, list[Reason]]

_CODES = {
    "build": (Code.BUILD_FAILED, Code.BUILD_UNFINISHED, Code.BUILD_RUNNING),
    "test": (Code.TEST_FAILED, Code.TEST_UNFINISHED, Code.TEST_RUNNING),
    "job": (Code.JOB_FAILED, Code.JOB_FAILED, Code.OTHER_JOB_RUNNING),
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


def result_fields(history: JobHistory | None) -> dict[str, Any]:
    """Return the fields of a `JobResult` that come from a job's history."""
    if history is None:
        return {}
    return {"executions": tuple(history.executions), "taken_along": bool(history.taken_along)}


def unless_succeeded(
    history: JobHistory,
    facts: RunFacts,
    kind: Literal["build", "test", "job"],
    subject: str,
    family: str | None,
) -> Judgement | None:
    """Return the outcome and reason for a failed or unfinished job, or None if it passed.

    The reason advises no retry, since it is still shown after a later run has replaced this one.
    """
    job = history.standing if kind == "job" else history.job
    failed, unfinished, running = _CODES[kind]
    if facts.is_unsettled(job):
        message = f"{subject} has ended, and GitHub is still writing its result."
        return waiting(Code.UNSETTLED, message, family)
    if job.done and not job.succeeded:
        ending = _in_words(job)
        step = next((step.name for step in job.steps or () if step.conclusion == "failure"), None)
        where = f" in step '{step}'" if step else ""
        sentences = [f"{subject} {ending}{where}."]
        if history.taken_along:
            sentences.append(_why_it_stands(history.taken_along))
        if kind == "job":
            sentences.append("If its result need not count, list it in ignore_jobs.")
        return blocked("failed", failed, " ".join(sentences), family)
    if job.done:
        return None
    if facts.finished:
        message = f"{subject} had not ended when the run did."
        return blocked("failed", unfinished, message, family)
    if job.status == "in_progress":
        return waiting(running, f"{subject} is running.", family)
    return waiting(Code.WAITING_FOR_RUNNER, f"{subject} is waiting for a runner.", family)


def _why_it_stands(repeat: Job) -> str:
    """Explain why a re-run did not clear a job's failure."""
    again = "passed when it ran again" if repeat.succeeded else "was run again"
    why = "but only because wheelgate re-ran other jobs"
    if repeat.taken_along == "suspected":
        why = "but other jobs were re-run with it and no record says that it was meant to be"
    return (
        f"It {again}, {why}, so the failure stands. A re-run counts only if it was asked for, "
        "with wheelgate's command or button, or with 'Re-run this job' on GitHub."
    )


def _in_words(job: Job) -> str:
    kind = job.ending.kind if job.ending else None
    if job.ending and kind == EndingKind.CONCURRENCY:
        return f"was cancelled for a newer run of the concurrency group '{job.ending.group}'"
    if kind in _ANNOTATED:
        return _ANNOTATED[kind]
    return _ENDINGS.get(job.conclusion or "", f"ended as '{job.conclusion}'")


def step_faults(job: Job | None, patterns: tuple[str, ...], family: str) -> list[Reason]:
    """Check that each `test_steps` pattern matches a step that succeeded, and none that failed."""
    if job is None and patterns:
        message = f"No job is known to be the test of {family}, so test_steps cannot be checked."
        advice = "Correct test_job, or install wheelgate with its Action."
        return [Reason(code=Code.STEP_MISSING, message=f"{message} {advice}", family=family)]
    reasons = []
    for pattern in patterns:
        steps = [step for step in (job and job.steps) or () if matches(pattern, step.name)]
        failed = [step for step in steps if step.conclusion not in GREEN]
        if failed:
            code, fault = Code.STEP_FAILED, f"step '{failed[0].name}' did not succeed. Read its log"
        elif not steps:
            code, fault = Code.STEP_MISSING, f"it has no step '{pattern}'. Check test_steps"
        elif all(step.conclusion == "skipped" for step in steps):
            code, fault = Code.STEP_SKIPPED, f"step '{steps[0].name}' was skipped. Check its `if`"
        else:
            continue
        message = f"The test job of {family} is green, but {fault}."
        reasons.append(Reason(code=code, message=message, family=family))
    return reasons
