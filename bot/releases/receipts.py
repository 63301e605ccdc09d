"""A verdict as the record of a promotion."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

from bot.builds.model import Build
from bot.gate.facts import Job, Run
from bot.gate.verdict import CellVerdict, Target
from bot.releases.model import Decision
from bot.wheels.receipt import CellRecord, Execution, Receipt, TargetRecord


def promotion_id(run_id: int, cells: Sequence[CellVerdict]) -> str:
    """An id from the run and its staged files: a rebuild changes it, a retried test does not."""
    manifests = (each for cell in cells for each in cell.manifests)
    files = (f"{m.location}{file.name} {file.sha256}\n" for m in manifests for file in m.files)
    return f"{run_id}-{sha256(''.join(sorted(files)).encode()).hexdigest()[:8]}"


def draft_receipt(
    build: Build, run: Run, cells: Sequence[CellVerdict], decision: Decision, current_policy: str
) -> Receipt:
    """A receipt without its files, which publishing adds."""
    return Receipt(
        id=promotion_id(run.id, cells),
        repository=build.repository,
        channel=build.channel,
        workflow=build.file,
        run_id=run.id,
        run_url=run.url,
        run_attempt=run.attempt,
        head_sha=run.head_sha,
        policy_sha256=build.policy_sha256,
        current_policy_sha256=current_policy,
        actor=decision.actor,
        reason=decision.reason,
        promoted_at=decision.at,
        cells=tuple(map(_cell, cells)),
        retries=build.retries,
    )


def _cell(cell: CellVerdict) -> CellRecord:
    commits = dict.fromkeys(each.commit for each in cell.manifests if each.commit)
    return CellRecord(
        **cell.cell.values,
        commit=" ".join(commits) or None,
        builds=_executions(job for build in cell.builds for job in build.executions),
        targets=tuple(map(_target, cell.targets)),
    )


def _target(target: Target) -> TargetRecord:
    assert target.outcome in ("passed", "bypassed")
    return TargetRecord(
        family=target.family,
        outcome=target.outcome,
        executions=_executions(target.executions),
        tests=target.tests,
    )


def _executions(jobs: Iterable[Job]) -> tuple[Execution, ...]:
    return tuple(
        Execution(
            attempt=job.run_attempt,
            conclusion=job.conclusion,
            url=job.html_url or "",
            runner=job.runner_name,
        )
        for job in jobs
    )
