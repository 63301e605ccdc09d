"""GitHub's JSON for check suites and check runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.sandbox.shapes import common
from bot.sandbox.shapes.common import Json, identity, stamp
from bot.sandbox.shapes.git import NO_COMMIT, simple_commit

if TYPE_CHECKING:
    from bot.sandbox.state.actions import FakeRun
    from bot.sandbox.state.checks import FakeCheck, FakeSuite

ACTIONS_APP = {**identity("A", 15368), "slug": "github-actions", "name": "GitHub Actions"}


def _suite(owner: FakeSuite | FakeRun, number: int) -> Json:
    repo, commit = owner.repo, owner.commit
    url = f"{repo.url}/check-suites/{number}"
    return {
        **identity("CS", number),
        "status": owner.status,
        "conclusion": owner.conclusion,
        "head_sha": commit.sha,
        "head_commit": simple_commit(commit),
        "before": commit.parent.sha if commit.parent else NO_COMMIT,
        "after": commit.sha,
        "pull_requests": common.pull_references(repo, commit.sha),
        "created_at": stamp(owner.created_at),
        "updated_at": stamp(owner.created_at),
        "url": url,
        "check_runs_url": f"{url}/check-runs",
    }


def suite(suite: FakeSuite) -> Json:
    return {
        **_suite(suite, suite.id),
        "app": common.app(suite.repo.github),
        "head_branch": suite.branch,
        "latest_check_runs_count": len(suite.latest),
    }


def actions_suite(run: FakeRun) -> Json:
    """Render the JSON of the check suite that GitHub Actions creates for a workflow run."""
    return {
        **_suite(run, run.suite_id),
        "app": common.app(run.repo.github) | ACTIONS_APP,
        "head_branch": run.branch if run.head_repository is run.repo else None,
        "latest_check_runs_count": len(run.jobs),
    }


def check(check: FakeCheck) -> Json:
    repo = check.repo
    url = f"{repo.url}/check-runs/{check.id}"
    return {
        **identity("CR", check.id),
        "name": check.name,
        "head_sha": check.head_sha,
        "external_id": check.external_id,
        "status": check.status,
        "conclusion": check.conclusion,
        "started_at": stamp(check.started_at),
        "completed_at": stamp(check.completed_at),
        "output": {
            **{key: check.output.get(key) for key in ("title", "summary", "text")},
            "annotations_count": len(check.annotations),
            "annotations_url": f"{url}/annotations",
        },
        "check_suite": suite(check.suite),
        "app": common.app(repo.github),
        "pull_requests": common.pull_references(repo, check.head_sha),
        "url": url,
        "html_url": f"{repo.html_url}/runs/{check.id}",
        "details_url": check.details_url,
    }
