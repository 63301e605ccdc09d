"""Routes outside the REST API: App registration, artifact downloads and stand-in web pages."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from functools import partial
from html import escape
from typing import TYPE_CHECKING

from aiohttp import web
from yarl import URL

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub
    from bot.sandbox.state.actions import FakeJob, FakeRun
    from bot.sandbox.state.repository import FakeRepo

DOWNLOAD_SECONDS = 60
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{heading}</title>
<style>body {{ font-family: sans-serif; margin: 2em }} li {{ white-space: pre-wrap }}</style>
<h1>{heading}</h1>
<p>In a real installation, this link leads to GitHub. The demo has a local stand-in for it.</p>
<ul>{details}</ul>
"""


def add_to(app: web.Application, github: GitHub) -> None:
    app.router.add_post("/settings/apps/new", partial(_register, github))
    app.router.add_post("/organizations/{org}/settings/apps/new", partial(_register, github))
    app.router.add_get("/blobs/{signature}", partial(_download, github))


async def _register(github: GitHub, request: web.Request) -> web.Response:
    """Accept a posted App manifest as if the user approved it, and redirect with a code."""
    form = await request.post()
    try:
        manifest = json.loads(str(form["manifest"]))
        target, _homepage = URL(manifest["redirect_url"]), manifest["url"]
    except (KeyError, TypeError, ValueError) as error:
        return web.Response(status=422, text=f"Invalid GitHub App configuration: {error}")
    code = secrets.token_hex(20)
    github.manifests[code] = manifest, github.now()
    target = target.update_query(code=code)
    if state := request.query.get("state") or form.get("state"):
        target = target.update_query(state=str(state))
    return web.Response(status=302, headers={"Location": str(target)})


async def _download(github: GitHub, request: web.Request) -> web.Response:
    if "Authorization" in request.headers:
        return web.Response(status=400, text="The URL is signed; send no Authorization header.")
    artifact, signed_at = github.downloads.get(request.match_info["signature"], (None, 0))
    if artifact is None or github.now() - signed_at > DOWNLOAD_SECONDS:
        return web.Response(status=403, text="The signature is not valid at this time.")
    return web.Response(body=artifact.content, content_type="application/octet-stream")


def repository_page(repo: FakeRepo, path: list[str]) -> web.Response:
    """Render a stand-in for one of a repository's web pages. An unknown path gets a 404."""
    lines = [escape(line) for line in _describe(repo, path)]
    heading, *details = lines or ["Not found"]
    text = _PAGE.format(
        heading=f"{escape(repo.full_name)}: {heading}",
        details="".join(f"<li>{detail}</li>" for detail in details),
    )
    return web.Response(text=text, status=200 if lines else 404, content_type="text/html")


def _describe(repo: FakeRepo, path: list[str]) -> Iterator[str]:
    """Yield the heading and the detail lines of the page at `path`, or nothing if it is unknown."""
    runs = {str(run.id): run for run in repo.runs}
    checks = {str(check.id): check for check in repo.checks}
    issues = {str(number): issue for number, issue in repo.issues.items()}
    match path:
        case [] | [""]:
            yield "Repository"
        case ["actions", "runs", key] if run := runs.get(key):
            yield f"Run {run.id}, {run.title}: {_state(run)}"
            yield from (f"{job.name}: {_state(job)}" for job in run.jobs)
        case ["actions", "runs", key, "job", job_id] if job := _job(runs.get(key), job_id):
            yield f"Job {job.name}: {_state(job)}"
            yield from (f"{name}: {conclusion or 'in_progress'}" for name, conclusion in job.steps)
        case ["runs", key] if check := checks.get(key):
            yield f"Check {check.name}: {check.conclusion or check.status}"
            yield from (check.output.get(part, "") for part in ("title", "summary"))
        case ["pull" | "issues", key] if issue := issues.get(key):
            yield f"{'Pull request' if issue.is_pull else 'Issue'} {key}, {issue.title}"
            yield f"{issue.author}: {issue.body or ''}"
            yield from (f"{comment.author}: {comment.body}" for comment in issue.comments)
        # A played build makes up the commit that it reports, so these two are not looked up.
        case ["commit", sha]:
            yield f"Commit {sha}"
        case ["compare", *span]:
            yield f"Comparison of {'/'.join(span).replace('...', ' with ')}"


def _job(run: FakeRun | None, job_id: str) -> FakeJob | None:
    return next((job for job in run.all_jobs if str(job.id) == job_id), None) if run else None


def _state(thing: FakeRun | FakeJob) -> str:
    return thing.conclusion or thing.status
