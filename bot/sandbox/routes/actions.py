"""API routes for workflows, runs, jobs and artifacts."""

import operator
import secrets
from functools import partial

from bot.sandbox.refusal import Refusal, found
from bot.sandbox.routes.call import REPO, Answer, ApiCall, Routes, mapping, text
from bot.sandbox.shapes import actions as shapes
from bot.sandbox.shapes.common import epoch
from bot.sandbox.state.actions import FakeRun
from bot.sandbox.state.workflows import FakeWorkflow

WORKFLOW = REPO + "/actions/workflows/{workflow_id}"
RUN = REPO + "/actions/runs/{run_id}"
MAX_FILTERED_RUNS = 1000

routes = Routes()


def _workflow(call: ApiCall) -> FakeWorkflow:
    key, workflows = call.args["workflow_id"], call.repo.workflows.values()
    return found(next((known for known in workflows if key in (known.file, str(known.id))), None))


def _run(call: ApiCall) -> FakeRun:
    return call.pick(call.repo.runs, "run_id")


@routes.on("GET", WORKFLOW, "actions:read")
def get_workflow(call: ApiCall) -> object:
    return shapes.workflow(_workflow(call))


@routes.on("POST", f"{WORKFLOW}/dispatches", "actions:write")
def dispatch(call: ApiCall) -> object:
    workflow, body, mode = _workflow(call), call.body, call.github.run_details
    permitted = {"ref", "inputs"} | (set() if mode == "rejected" else {"return_run_details"})
    if extra := sorted(body.keys() - permitted):
        raise Refusal(422, f'Invalid request.\n\n"{extra[0]}" is not a permitted key.')
    run = workflow.dispatch(text(body, "ref"), mapping(body, "inputs"), call.caller.login)
    if mode == "honoured" and body.get("return_run_details"):
        return {"workflow_run_id": run.id, "run_url": run.url, "html_url": run.html_url}
    return Answer(status=204)


def _matches(run: FakeRun, name: str, wanted: str) -> bool:
    """Tell if a run matches one query parameter. The only date range supported is `>=DATE`."""
    if name == "created":
        return run.created_at >= epoch(wanted.removeprefix(">="))
    if name == "status":
        return wanted in (run.status, run.conclusion)
    return wanted == str(getattr(run, name))


def _list_runs(call: ApiCall, runs: list[FakeRun]) -> Answer:
    names = ("branch", "created", "event", "head_sha", "status")
    filters = [(name, call.query[name]) for name in names if call.query.get(name)]
    runs = [run for run in runs if all(_matches(run, *pair) for pair in filters)]
    runs.sort(key=operator.attrgetter("created_at", "id"), reverse=True)
    return call.page(runs, shapes.run, "workflow_runs", most=MAX_FILTERED_RUNS if filters else None)


@routes.on("GET", REPO + "/actions/runs", "actions:read")
def list_runs(call: ApiCall) -> object:
    return _list_runs(call, call.repo.runs)


@routes.on("GET", f"{WORKFLOW}/runs", "actions:read")
def list_workflow_runs(call: ApiCall) -> object:
    workflow = _workflow(call)
    return _list_runs(call, [run for run in call.repo.runs if run.workflow is workflow])


@routes.on("GET", RUN, "actions:read")
def get_run(call: ApiCall) -> object:
    return shapes.run(_run(call))


@routes.on("GET", RUN + "/attempts/{attempt_number}", "actions:read")
def get_attempt(call: ApiCall) -> object:
    run = _run(call)
    attempts = dict(enumerate([*run.earlier_attempts, shapes.run(run)], 1))
    return found(attempts.get(int(call.args["attempt_number"])))


@routes.on("GET", f"{RUN}/jobs", "actions:read")
def list_jobs(call: ApiCall) -> object:
    run = _run(call)
    jobs = run.all_jobs if call.query.get("filter") == "all" else run.jobs
    return call.page(jobs, shapes.job, "jobs")


@routes.on("GET", REPO + "/check-runs/{check_run_id}/annotations", "checks:read")
def list_annotations(call: ApiCall) -> object:
    job = call.pick((job for run in call.repo.runs for job in run.all_jobs), "check_run_id")
    return call.page(job.annotations, partial(shapes.annotation, job))


@routes.on("GET", f"{RUN}/artifacts", "actions:read")
def list_artifacts(call: ApiCall) -> object:
    return call.page(_run(call).artifacts[::-1], shapes.artifact, "artifacts")


@routes.on("GET", REPO + "/actions/artifacts/{artifact_id}/{archive_format}", "actions:read")
def download_artifact(call: ApiCall) -> object:
    if call.caller.kind == "anonymous":
        raise Refusal(401, "Requires authentication")
    if call.args["archive_format"] != "zip":
        raise Refusal(404, "Not Found")
    artifacts = (artifact for run in call.repo.runs for artifact in run.artifacts)
    artifact = call.pick(artifacts, "artifact_id")
    if artifact.expired:
        raise Refusal(410, "Artifact has expired")
    signature = secrets.token_hex(16)
    call.github.downloads[signature] = artifact, call.github.now()
    return Answer(status=302, headers={"Location": f"{call.github.blob_url}/blobs/{signature}"})


@routes.on("POST", f"{RUN}/rerun-failed-jobs", "actions:write")
def rerun_failed_jobs(call: ApiCall) -> object:
    _run(call).rerun_failed(call.caller.login)
    return Answer({}, 201)


@routes.on("POST", REPO + "/actions/jobs/{job_id}/rerun", "actions:write")
def rerun_job(call: ApiCall) -> object:
    jobs = (job for run in call.repo.runs for job in run.all_jobs)
    call.pick(jobs, "job_id").rerun(call.caller.login)
    return Answer({}, 201)


@routes.on("POST", f"{RUN}/cancel", "actions:write")
def cancel(call: ApiCall) -> object:
    _run(call).cancel(call.caller.login)
    return Answer({}, 202)
