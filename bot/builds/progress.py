"""Overlaying job events on a run's last verdict, for display only."""

from collections.abc import Sequence
from typing import TypeVar

from bot.gate.facts import Job
from bot.gate.reasons import OF_BUILD_JOB, Code, Reason
from bot.gate.terms import BuildOrLeg
from bot.gate.verdict import WORST_FIRST, CellVerdict, JobResult, OtherJob, Target, Verdict
from bot.model import Model
from bot.policy.cell import Cell
from bot.policy.legs import Leg

R = TypeVar("R", bound=JobResult)

_RUN_PENDING = Reason(code=Code.RUN_PENDING, message="The run has not ended.", blocks=False)


class JobNews(Model):
    """A job's state as a webhook reported it, with the job's build or leg if that is known."""

    job: Job
    cell: Cell | None = None
    family: str | None = None
    leg: Leg | None = None


def with_progress(verdict: Verdict, progress: Sequence[JobNews]) -> Verdict:
    """Return a verdict for display, whose pending builds and legs show their jobs' latest state.

    The verdict's state never changes: a successful job stays pending until its records are read.
    """
    if not progress:
        return verdict
    jobs = {
        BuildOrLeg(news.cell, news.family, news.leg): news.job for news in progress if news.cell
    }
    failed = (news.job for news in progress if news.job.failed and not news.cell)
    others = (OtherJob(outcome="failed", executions=(job,), cells=()) for job in failed)
    return verdict.replace(
        cells=tuple(_cell(cell, jobs) for cell in verdict.cells),
        failed_jobs=(*verdict.failed_jobs, *others),
    )


def _cell(cell: CellVerdict, jobs: dict[BuildOrLeg, Job]) -> CellVerdict:
    def updated(result: R, family: str | None, leg: Leg | None) -> R:
        job = jobs.get(BuildOrLeg(cell.cell, family, leg))
        if job is None or result.outcome != "pending":
            return result
        executions = (*(old for old in result.executions if old.id != job.id), job)
        return result.replace(executions=executions, outcome="failed" if job.failed else "pending")

    def target(before: Target) -> Target:
        legs = tuple(updated(leg, before.family, leg.key) for leg in before.legs)
        worst = min([before.outcome, *(leg.outcome for leg in legs)], key=WORST_FIRST.index)
        return before.replace(legs=legs, outcome=worst)

    builds = tuple(updated(build, build.family, None) for build in cell.builds)
    targets = tuple(map(target, cell.targets))
    moved = {build.family for build in builds if build not in cell.builds}
    moved |= {new.family for new in targets if new not in cell.targets}

    def is_outdated(reason: Reason) -> bool:
        of_job = reason.family or reason.code in (*OF_BUILD_JOB, Code.WAITING_FOR_RUNNER)
        return bool(of_job) and reason.family in moved and not reason.blocks

    reasons = dict.fromkeys(_RUN_PENDING if is_outdated(why) else why for why in cell.reasons)
    return cell.replace(builds=builds, targets=targets, reasons=tuple(reasons))
