"""What one job's state means, and which of its executions do not count."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from bot.gate.facts import EndingKind, Job, RunFacts
from bot.gate.reasons import Code, Reason
from bot.gate.roster import executions
from bot.gate.verdict import Outcome
from bot.policy.patterns import matches

Judgement = tuple[Outcome, list[Reason]]
Unwanted = Mapping[int, Collection[str] | None]
"""By attempt, the failed jobs that it was not meant to re-run. None where that is unknown."""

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
        advice = _advice(facts.incidental_after(job))
        return blocked("failed", failed, f"{subject} {ending}{where}. {advice}", family)
    if job.done:
        return None
    if facts.finished:
        message = f"{subject} had not ended when the run did. Retry it."
        return blocked("failed", unfinished, message, family)
    if job.status == "in_progress":
        return waiting(running, f"{subject} is running.", family)
    return waiting(Code.WAITING_FOR_RUNNER, f"{subject} is waiting for a runner.", family)


def _advice(incidental: Job | None) -> str:
    if incidental is None:
        return "Mend the cause, or retry it."
    again = "passed when it ran again" if incidental.succeeded else "was run again"
    why = "but only because wheelgate re-ran other jobs"
    if incidental.incidental == "suspected":
        why = "but other jobs were re-run with it and no record says that it was meant to be"
    return (
        f"It {again}, {why}, so the failure stands. Mend the cause, or retry it on purpose: "
        "with wheelgate's retry command or button, or with 'Re-run this job' on GitHub."
    )


def _in_words(job: Job) -> str:
    kind = job.ending.kind if job.ending else None
    if job.ending and kind == EndingKind.CONCURRENCY:
        return f"was cancelled for a newer run of the concurrency group '{job.ending.group}'"
    if kind in _ANNOTATED:
        return _ANNOTATED[kind]
    return _ENDINGS.get(job.conclusion or "", f"ended as '{job.conclusion}'")


def with_incidental(jobs: Sequence[Job], unwanted: Unwanted) -> tuple[Job, ...]:
    """The jobs, with each incidental execution marked, and the copies of it in later attempts.

    Where an attempt's purpose is unknown, that is each one which follows a failure.
    """
    marks: dict[tuple[str, int], str | None] = {}
    for name, listings in _by_name(jobs).items() if unwanted else ():
        history = executions(listings) or ()
        for place, job in enumerate(history[1:], 1):
            names, mark = unwanted.get(job.run_attempt, ()), None
            if names is not None:
                mark = "known" if name in names else None
            elif history[place - 1].failed and not all(x.never_ran for x in history[:place]):
                mark = "suspected"
            later = (each.run_attempt for each in listings if each.run_attempt >= job.run_attempt)
            marks |= {(name, attempt): mark for attempt in later}
    marked = ((job, marks.get((job.name, job.run_attempt))) for job in jobs)
    return tuple(job.replace(incidental=mark) if mark else job for job, mark in marked)


def joint_reruns(jobs: Sequence[Job], attempt: int) -> list[int]:
    """The attempts up to one that re-ran several failed jobs, and so may have taken one along."""
    counts = Counter(n for listings in _by_name(jobs).values() for n in _retried_in(listings))
    return sorted(n for n, count in counts.items() if count > 1 and n <= attempt)


def _retried_in(listings: Sequence[Job]) -> Iterator[int]:
    """The attempts that did not carry a job's failure over. One may be yet to list the job."""
    begun = {job.run_attempt for job in executions(listings) or listings}
    carried = {job.run_attempt for job in listings} - begun
    return (j.run_attempt + 1 for j in listings if j.failed and j.run_attempt + 1 not in carried)


def _by_name(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    found = defaultdict(list)
    for job in jobs:
        found[job.name].append(job.replace(incidental=None) if job.incidental else job)
    return found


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
