import json

import pytest

from bot.sandbox.github import EVENT_PERMISSIONS
from bot.sandbox.routes import API
from tests.support.contract import violations

BUTTON = {"label": "Retry", "identifier": "retry", "description": "Run the failures again"}
ANNOTATION = {
    "path": "policy.toml",
    "start_line": 1,
    "end_line": 1,
    "annotation_level": "failure",
    "message": "Unknown key",
}


async def tour_git(api, repo):
    first = repo.head().sha
    sha = repo.push("main", {"docs/a.md": "A"})
    repo.push("release/2.14")
    repo.tag("v1")
    await api("GET /repos/acme/wheels")
    for path in (
        "contents/docs/a.md?ref=main",
        "contents/docs",
        "git/matching-refs/heads/release/",
        "git/ref/tags/v1",
        "commits/release/2.14",
        f"compare/{first}...{sha}",
        "collaborators/stranger/permission",
    ):
        await api(f"GET {path}")


async def tour_actions(api, repo):
    repo.add_workflow("build.yml", ["id"], run_name="Build ${{ inputs.id }}")
    dispatch = "POST actions/workflows/build.yml/dispatches"
    await api(dispatch, {"ref": "main"})
    await api(dispatch, {"ref": "main", "inputs": {"id": "7"}, "return_run_details": True})
    run = repo.runs[-1]
    for conclusion in ("success", "failure", "skipped", "timed_out"):
        run.add_job(conclusion).finish(conclusion)
    artifact = run.upload_artifact("evidence", {"a.json": b"{}"})
    run.finish()
    for action in ("rerun-failed-jobs", "cancel"):
        await api(f"POST actions/runs/{run.id}/{action}")
    await api(f"GET check-runs/{run.jobs[0].id}/annotations")
    await api(f"POST actions/jobs/{run.jobs[0].id}/rerun")
    for path in (
        "workflows/build.yml",
        "workflows/build.yml/runs?event=workflow_dispatch",
        "runs?per_page=1&page=2",
        f"runs/{run.id}",
        f"runs/{run.id}/attempts/1",
        f"runs/{run.id}/jobs?filter=all",
        f"runs/{run.id}/artifacts",
        f"artifacts/{artifact.id}/zip",
    ):
        await api(f"GET actions/{path}")


async def tour_checks(api, repo):
    await api("POST check-runs", {"name": "gate", "head_sha": repo.head().sha, "status": "queued"})
    check = repo.check("gate")
    output = {"title": "Blocked", "summary": "gfx1151 failed", "annotations": [ANNOTATION]}
    update = {"conclusion": "failure", "output": output, "actions": [BUTTON]}
    await api(f"PATCH check-runs/{check.id}", update)
    await api("GET commits/main/check-runs?check_name=gate")
    check.press("Retry")
    check.rerequest()
    check.suite.rerequest()


async def tour_issues(api, repo):
    pull = repo.open_pull("ada", {"a.txt": "1"}, labels=["gpu"])
    repo.open_pull("eve", {"b.txt": "2"}, fork=True)
    pull.push({"a.txt": "3"})
    pull.edit(body="Fixes a bug")
    comment = pull.comment("ada", "/wheelgate status")
    comment.edit("/wheelgate help")
    for path in ("pulls", "pulls/1", "pulls/1/files"):
        await api(f"GET {path}")
    await api("POST issues", {"title": "Nightly", "body": "Blocked"})
    await api("POST issues/3/comments", {"body": "Still blocked"})
    await api("PATCH issues/3", {"state": "closed"})
    await api(f"POST issues/comments/{comment.id}/reactions", {"content": "eyes"})
    await api("POST issues/1/labels", {"labels": ["ready"]})
    await api("DELETE issues/1/labels/gpu")
    for path in ("issues", "issues/1/comments"):
        await api(f"GET {path}")
    pull.close()
    pull.reopen()
    pull.enqueue().destroy()
    pull.merge()


async def tour_reviews(api, repo):
    pull = repo.open_pull("eve", {"c.txt": "1"}, fork=True)
    review, answer = pull.start_review("ada"), pull.start_review("eve")
    comment = review.comment("Why?")
    review.submit("See below", "changes_requested")
    answer.comment("Because", reply_to=comment)
    answer.submit()
    comment.edit("Why not?")
    review.edit("See above")
    review.dismiss()
    await api(f"POST pulls/comments/{comment.id}/reactions", {"content": "eyes"})


async def tour_app(app, anonymous, github):
    for path in ("/app", "installation", "/app/hook/deliveries?per_page=2"):
        await app(f"GET {path}")
    await app("GET /app/hook/deliveries/1")
    manifest = json.dumps({"url": github.url, "redirect_url": github.url})
    form = await anonymous("POST /settings/apps/new", data={"manifest": manifest})
    await anonymous(f"POST /app-manifests/{form.headers['Location'].split('=')[1]}/conversions")


async def test_every_route_and_webhook_follows_githubs_description(
    github, repo, api, app, anonymous
):
    for tour in (tour_git, tour_actions, tour_checks, tour_issues, tour_reviews):
        await tour(api, repo)
    await tour_app(app, anonymous, github)

    assert [call for call in github.calls if call.status >= 400] == []
    assert {(c.method, c.route) for c in github.calls} == {(r.method, r.path) for r in API}
    assert {sent.event for sent in github.webhooks.log} == set(EVENT_PERMISSIONS)
    assert violations(github) == []


async def test_error_responses_follow_githubs_description(github, repo, api):
    run = repo.start_run("build.yml")
    run.finish()
    replies = [
        await api("GET contents/missing"),
        await api("GET commits/missing"),
        await api(f"POST actions/runs/{run.id}/cancel"),
        await api(f"POST actions/runs/{run.id}/rerun-failed-jobs"),
    ]

    assert [reply.status for reply in replies] == [404, 422, 409, 403]
    assert violations(github) == []


@pytest.mark.parametrize(
    ("line", "body", "complaint"),
    [
        ("GET actions/walks", None, "no such operation"),
        ("GET releases", None, "does not serve"),
        ("GET actions/runs?sha=1", None, "unknown query parameter 'sha'"),
        ("GET actions/runs?status=done", None, "'done' is not one of"),
        ("GET actions/runs?per_page=many", None, "not of type 'integer'"),
        ("POST issues", None, "has no body"),
        ("POST issues", {"body": "x"}, "'title' is a required property"),
        ("POST issues", {"title": "x", "text": "y"}, "unknown body key 'text'"),
        ("PATCH check-runs/1", {"output": {"summary": "", "txt": ""}}, "key 'output.txt'"),
    ],
)
async def test_a_wrong_request_is_caught(github, api, line, body, complaint):
    await api(line, body)

    assert complaint in "\n".join(violations(github))


async def test_a_wrong_answer_and_a_wrong_payload_are_caught(github, repo, api):
    run = repo.start_run("build.yml")
    run.add_job("test").finish("exploded")
    await api(f"GET actions/runs/{run.id}/jobs")

    found = "\n".join(violations(github))
    assert "answer 200 at $.jobs[0].conclusion: 'exploded'" in found
    assert "webhook workflow-job-completed at $.workflow_job.conclusion: 'exploded'" in found
