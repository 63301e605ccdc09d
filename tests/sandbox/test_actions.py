import io
import zipfile

import pytest

DISPATCH = "POST actions/workflows/build.yml/dispatches"


@pytest.fixture(autouse=True)
def workflow(repo):
    inputs = {"id": {"required": True}, "python": {}}
    return repo.add_workflow("build.yml", inputs, run_name="Build ${{ inputs.id }}")


async def test_a_dispatch_starts_a_run_with_every_declared_input(github, repo, api):
    started = []
    github.on_run = started.append
    body = {"ref": "main", "inputs": {"id": "7"}, "return_run_details": True}
    reply = await api(DISPATCH, body)

    assert started == repo.runs
    assert started[0].inputs == {"id": "7", "python": ""}
    run = (await api(f"GET {reply.json['run_url']}")).json
    assert (run["display_title"], run["actor"]["login"]) == ("Build 7", "wheelgate[bot]")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ref": "missing"}, "No ref found"),
        ({"inputs": {}}, "Required input 'id'"),
        ({"inputs": {"id": "7", "typo": "x"}}, "Unexpected inputs"),
        ({"inputs": {"id": "7", "python": ["3.12"]}}, "Invalid value"),
        ({"inputs": {"id": "7" * 65_536}}, "too large"),
        ({"inputs": {str(n): "" for n in range(26)}}, "No more than 25"),
    ],
)
async def test_a_bad_dispatch_starts_nothing(repo, api, change, message):
    reply = await api(DISPATCH, {"ref": "main", "inputs": {"id": "7"}} | change)

    assert (reply.status, repo.runs) == (422, [])
    assert message in reply.json["message"]


async def test_a_sha_or_a_disabled_workflow_cannot_be_dispatched(repo, api, workflow):
    assert (await api(DISPATCH, {"ref": repo.head().sha, "inputs": {"id": "7"}})).status == 422
    workflow.disabled = True
    assert (await api(DISPATCH, {"ref": "main", "inputs": {"id": "7"}})).status == 422


@pytest.mark.parametrize(
    ("github", "run_details", "status"),
    [({"prefix": "/api/v3"}, "ignored", 204), ({}, "rejected", 422)],
    indirect=["github"],
)
async def test_enterprise_server_returns_no_run(github, api, run_details, status):
    github.run_details = run_details
    body = {"ref": "main", "inputs": {"id": "7"}}

    assert (await api(DISPATCH, body | {"return_run_details": True})).status == status
    assert (await api(DISPATCH, body)).status == 204


async def test_a_rerun_queues_failures_and_dependants_and_carries_the_rest(repo, api, clock):
    run = repo.start_run("build.yml")
    build = run.add_job("build").finish()
    test = run.add_job("test", needs=[build]).finish("failure")
    run.add_job("report", needs=[test]).finish("skipped")
    assert (await api(f"POST actions/jobs/{test.id}/rerun")).status == 403

    run.finish()
    clock.now += 60
    assert run.conclusion == "failure"
    assert (await api(f"POST actions/runs/{run.id}/rerun-failed-jobs")).status == 201

    carried, *queued = (await api(f"GET actions/runs/{run.id}/jobs")).json["jobs"]
    assert (carried["conclusion"], carried["run_attempt"]) == ("success", 2)
    assert carried["id"] != build.id
    assert carried["started_at"] < carried["created_at"]
    assert [job["status"] for job in queued] == ["queued", "queued"]
    assert (await api(f"GET actions/runs/{run.id}/jobs?filter=all")).json["total_count"] == 6

    run.finish()
    assert (await api(f"POST actions/jobs/{test.id}/rerun")).status == 403
    assert (await api(f"POST actions/jobs/{run.job('build').id}/rerun")).status == 201
    assert [job.status for job in run.jobs] == ["queued"] * 3


async def test_each_part_of_a_long_job_name_is_shortened(repo):
    job = repo.start_run("build.yml").add_job("test / " + "x" * 101)

    assert job.name == "test / " + "x" * 97 + "..."


async def test_jobs_come_in_pages(repo, api):
    run = repo.start_run("build.yml")
    for number in range(130):
        run.add_job(f"test {number}")

    first = await api(f"GET actions/runs/{run.id}/jobs?per_page=500")
    second = await api(f"GET {first.links['next']['url']}")
    default = await api(f"GET actions/runs/{run.id}/jobs")
    assert [len(page.json["jobs"]) for page in (first, second, default)] == [100, 30, 30]
    assert "next" not in second.links


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("event=push", [2]),
        ("status=success", [1]),
        ("branch=topic", [2]),
        (f"head_sha={'a' * 40}", [1]),
        ("created=>=1970-01-01", [2, 1]),
        ("created=>=1970-01-02", [2]),
    ],
)
async def test_runs_are_filtered_newest_first(repo, api, query, ids):
    repo.start_run("build.yml", run_id=1, sha="a" * 40, at=10).finish()
    repo.start_run("build.yml", run_id=2, event="push", branch="topic")

    runs = (await api(f"GET actions/runs?{query}")).json["workflow_runs"]
    assert [run["id"] for run in runs] == ids


async def test_an_artifact_sits_behind_a_short_lived_redirect(repo, api, anonymous, clock):
    artifact = repo.start_run("build.yml").upload_artifact("evidence", {"a.json": b"{}"})
    download = f"GET actions/artifacts/{artifact.id}/zip"
    location = (await api(download)).headers["Location"]

    archive = zipfile.ZipFile(io.BytesIO((await anonymous(f"GET {location}")).body))
    assert archive.read("a.json") == b"{}"
    assert (await api(f"GET {location}")).status == 400
    clock.now += 61
    assert (await anonymous(f"GET {location}")).status == 403
    artifact.expire()
    assert (await api(download)).status == 410
