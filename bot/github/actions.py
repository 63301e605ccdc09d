"""Reads, dispatches, re-runs and cancels GitHub Actions runs and jobs."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from bot.errors import Unavailable
from bot.gate.facts import Job, Run
from bot.github.errors import GitHubRefused, suppress_status
from bot.github.joblist import JobPage, merge_pages
from bot.github.repository import Repository


def parse_run(data: Mapping[str, Any]) -> Run:
    return Run(
        id=data["id"],
        file=data["path"].partition("@")[0].removeprefix(".github/workflows/"),
        title=data.get("display_title") or "",
        event=data["event"],
        status=data["status"] or "queued",
        attempt=data.get("run_attempt", 1),
        actor=(data.get("actor") or {}).get("login", ""),
        head_repository=(data.get("head_repository") or {}).get("full_name", "").lower(),
        head_branch=data["head_branch"],
        head_sha=data["head_sha"],
        url=data["html_url"],
        created_at=data["created_at"],
        updated_at=data["updated_at"],
        conclusion=data.get("conclusion"),
    )


async def get_run(repository: Repository, run_id: int) -> Run | None:
    found = await repository.find(f"actions/runs/{run_id}")
    return parse_run(found) if found else None


async def attempt_starter(repository: Repository, run_id: int, attempt: int) -> str | None:
    """Return the login of whoever started an attempt of a run, if GitHub reports it."""
    found = await repository.find(f"actions/runs/{run_id}/attempts/{attempt}") or {}
    return (found.get("triggering_actor") or {}).get("login")


async def list_runs(
    repository: Repository, file: str | None = None, since: datetime | None = None, **query: str
) -> list[Run]:
    """List the runs of workflow `file`, or of all workflows, from the day of `since` onwards."""
    if since:
        query["created"] = f">={since:%Y-%m-%d}"
    path = f"actions/workflows/{file}/runs" if file else "actions/runs"
    with suppress_status(404):
        return [parse_run(run) for run in await repository.list(path, "workflow_runs", **query)]
    return []


async def list_jobs(repository: Repository, run_id: int) -> tuple[Job, ...]:
    """List the jobs of all attempts of a run. Raises Unavailable if GitHub leaves some out."""
    url = repository.url(f"actions/runs/{run_id}/jobs", filter="all")
    for _ in range(3):
        # A page is parsed as it comes, since its JSON takes several megabytes as objects.
        jobs, missing = merge_pages(await repository.api.all_pages(url, JobPage.model_validate))
        if not missing:
            return jobs
    raise Unavailable(f"GitHub lists {len(jobs)} of run {run_id}'s {len(jobs) + missing} jobs.")


async def dispatch(
    repository: Repository, file: str, branch: str, inputs: Mapping[str, str]
) -> int | None:
    """Start a workflow. Returns the new run's id, or None if GitHub does not report it."""
    path, body = f"actions/workflows/{file}/dispatches", {"ref": branch, "inputs": inputs}
    try:
        answer = await repository.post(path, body | {"return_run_details": True})
    except GitHubRefused as error:
        # GitHub Enterprise Server 3.19 refuses the parameter.
        if "not a permitted key" not in str(error):
            raise
        answer = await repository.post(path, body)
    return int(answer["workflow_run_id"]) if answer else None


async def rerun_failed(repository: Repository, run_id: int) -> None:
    await repository.post(f"actions/runs/{run_id}/rerun-failed-jobs")


async def rerun_job(repository: Repository, job_id: int) -> None:
    """Re-run one job. GitHub refuses unless the job belongs to its run's latest attempt."""
    await repository.post(f"actions/jobs/{job_id}/rerun")


async def cancel(repository: Repository, run_id: int) -> None:
    """Cancel a run, unless it has already ended."""
    with suppress_status(409):
        await repository.post(f"actions/runs/{run_id}/cancel")
