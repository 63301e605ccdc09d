"""Plain HTML stand-ins for the GitHub web pages that wheelgate links to."""

from collections.abc import Iterator
from html import escape

from aiohttp import web

from bot.sandbox.state.actions import FakeJob, FakeRun
from bot.sandbox.state.repository import FakeRepo

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{heading}</title>
<style>body {{ font-family: sans-serif; margin: 2em }} li {{ white-space: pre-wrap }}</style>
<h1>{heading}</h1>
<p>In a real installation, this link leads to GitHub. The demo has a local stand-in for it.</p>
<ul>{details}</ul>
"""


def page(repo: FakeRepo, path: list[str]) -> web.Response:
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
