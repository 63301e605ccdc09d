"""What one job's state means."""

from bot.gate.facts import Job, RunFacts
from bot.gate.verdict import Outcome, Reason
from bot.policy.patterns import matches

Judgement = tuple[Outcome, list[Reason]]

_ENDINGS = {
    "failure": "failed",
    "cancelled": "was cancelled",
    "skipped": "was skipped",
    "timed_out": "timed out",
}


def blocked(outcome: Outcome, code: str, message: str, family: str | None) -> Judgement:
    return outcome, [Reason(code=code, message=message, family=family)]


def waiting(code: str, message: str, family: str | None) -> Judgement:
    return "pending", [Reason(code=code, message=message, family=family, blocks=False)]


def in_run(facts: RunFacts) -> str:
    return f"in run {facts.run_id}" if facts.run_id else "in this run"


def unless_succeeded(
    job: Job, facts: RunFacts, kind: str, subject: str, family: str | None
) -> Judgement | None:
    """Why a `build` or `test` job does not count as a success, if it does not."""
    if job.done and not job.succeeded:
        ending = _ENDINGS.get(job.conclusion or "", f"ended as '{job.conclusion}'")
        step = next((s.name for s in job.steps or () if s.conclusion == "failure"), None)
        where = f" in step '{step}'" if step else ""
        advice = "Mend the cause, or retry it."
        return blocked("failed", f"{kind}_failed", f"{subject} {ending}{where}. {advice}", family)
    if job.done:
        return None
    if facts.finished:
        message = f"{subject} had not ended when the run did. Retry it."
        return blocked("failed", f"{kind}_unfinished", message, family)
    if job.status == "in_progress":
        return waiting(f"{kind}_running", f"{subject} is running.", family)
    return waiting("waiting_for_runner", f"{subject} is waiting for a runner.", family)


def step_faults(job: Job, patterns: tuple[str, ...], family: str) -> list[Reason]:
    """Each pattern needs a step that succeeded, and none that failed."""
    reasons = []
    for pattern in patterns:
        steps = [step for step in job.steps or () if matches(pattern, step.name)]
        failed = [step for step in steps if step.conclusion not in ("success", "skipped")]
        if failed:
            code, fault = "step_failed", f"step '{failed[0].name}' did not succeed. Read its log"
        elif not steps:
            code, fault = "step_missing", f"it has no step '{pattern}'. Check test_steps"
        elif all(step.conclusion == "skipped" for step in steps):
            code, fault = "step_skipped", f"step '{steps[0].name}' was skipped. Check its `if`"
        else:
            continue
        message = f"The test job of {family} is green, but {fault}."
        reasons.append(Reason(code=code, message=message, family=family))
    return reasons
