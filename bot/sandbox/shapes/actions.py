"""GitHub's JSON for workflows, runs, jobs and artifacts."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from bot.sandbox.shapes import common
from bot.sandbox.shapes.common import Json, identity, stamp
from bot.sandbox.shapes.git import simple_commit

if TYPE_CHECKING:
    from bot.sandbox.state.actions import FakeArtifact, FakeJob, FakeRun
    from bot.sandbox.state.workflows import FakeWorkflow


def workflow(workflow: FakeWorkflow) -> Json:
    repo = workflow.repo
    return {
        **identity("W", workflow.id),
        "name": workflow.name,
        "path": workflow.path,
        "state": "disabled_manually" if workflow.disabled else "active",
        "url": f"{repo.url}/actions/workflows/{workflow.id}",
        "html_url": f"{repo.html_url}/blob/{repo.default_branch}/{workflow.path}",
        "badge_url": f"{repo.html_url}/workflows/{workflow.file}/badge.svg",
        "created_at": stamp(repo.created_at),
        "updated_at": stamp(repo.created_at),
    }


def run(run: FakeRun) -> Json:
    repo = run.repo
    previous = f"{run.url}/attempts/{run.attempt - 1}" if run.attempt > 1 else None
    return {
        **identity("WFR", run.id),
        # `run-name` replaces the name too, so only `path` and `workflow_id` tell the workflow.
        "name": run.title if run.workflow.run_name else run.workflow.name,
        "display_title": run.title,
        "path": run.workflow.path,
        "workflow_id": run.workflow.id,
        "run_number": run.number,
        "run_attempt": run.attempt,
        "event": run.event,
        "status": run.status,
        "conclusion": run.conclusion,
        "head_branch": run.branch,
        "head_sha": run.head_sha,
        "head_commit": simple_commit(run.commit),
        "actor": common.user(repo.github, run.actor),
        "triggering_actor": common.user(repo.github, run.triggering_actor),
        "repository": common.minimal_repository(repo),
        "head_repository": common.minimal_repository(run.head_repository),
        "pull_requests": common.pull_references(repo, run.head_sha),
        "check_suite_id": run.suite_id,
        "check_suite_node_id": f"CS_{run.suite_id}",
        "created_at": stamp(run.created_at),
        "updated_at": stamp(run.updated_at),
        "run_started_at": stamp(run.started_at),
        "url": run.url,
        "html_url": run.html_url,
        **common.links(run.url, "jobs logs artifacts cancel rerun"),
        "check_suite_url": f"{repo.url}/check-suites/{run.suite_id}",
        "workflow_url": f"{repo.url}/actions/workflows/{run.workflow.id}",
        "previous_attempt_url": previous,
    }


def job(job: FakeJob) -> Json:
    """Render a job as the REST API does: in progress until `status_lag` seconds after its end."""
    behind = {"status": "in_progress", "conclusion": None, "completed_at": None}
    return event_job(job) | (behind if job.lags(job.status_lag) else {})


def annotation(job: FakeJob, message: str) -> Json:
    return {
        "path": ".github",
        **{"start_line": 1, "end_line": 1, "start_column": None, "end_column": None},
        **{"annotation_level": "failure", "title": "", "message": message, "raw_details": ""},
        "blob_href": f"{job.run.repo.html_url}/blob/{job.run.head_sha}/.github",
    }


def event_job(job: FakeJob) -> Json:
    run, written = job.run, 1 if job.lags(job.steps_lag) else len(job.steps)
    steps = job.steps[:written] + [(name, None) for name, _ in job.steps[written:]]
    started, completed = stamp(job.started_at), stamp(job.completed_at)
    return {
        **identity("CR", job.id),
        "run_id": run.id,
        "run_attempt": job.attempt,
        "workflow_name": run.title if run.workflow.run_name else run.workflow.name,
        "head_branch": run.branch,
        "head_sha": run.head_sha,
        "name": job.name,
        "status": job.status,
        "conclusion": job.conclusion,
        "created_at": stamp(job.created_at),
        "started_at": started,
        "completed_at": completed,
        "steps": [
            {
                "name": name,
                "number": number,
                "status": "completed" if conclusion else "in_progress",
                "conclusion": conclusion,
                "started_at": started,
                "completed_at": completed if conclusion else None,
            }
            for number, (name, conclusion) in enumerate(steps, 1)
        ],
        "labels": job.labels,
        "runner_id": 1 if job.runner else None,
        "runner_name": job.runner,
        "runner_group_id": 1 if job.runner else None,
        "runner_group_name": "Default" if job.runner else None,
        "url": f"{run.repo.url}/actions/jobs/{job.id}",
        "html_url": f"{run.html_url}/job/{job.id}",
        "run_url": run.url,
        "check_run_url": f"{run.repo.url}/check-runs/{job.id}",
    }


def artifact(artifact: FakeArtifact) -> Json:
    url = f"{artifact.run.repo.url}/actions/artifacts/{artifact.id}"
    return {
        **identity("AR", artifact.id),
        "name": artifact.name,
        "size_in_bytes": len(artifact.content),
        "digest": "sha256:" + hashlib.sha256(artifact.content).hexdigest(),
        "url": url,
        "archive_download_url": f"{url}/zip",
        "expired": artifact.expired,
        "created_at": stamp(artifact.created_at),
        "updated_at": stamp(artifact.created_at),
        "expires_at": stamp(artifact.expires_at),
    }
