"""The HTML pages that stand in for GitHub's site."""

import html

import pytest

MARKUP = "<script>alert(1)</script>{heading}"


async def test_each_kind_of_link_opens_a_page_with_its_escaped_details(repo, anonymous):
    run = repo.start_run("build.yml", title=MARKUP)
    job = run.add_job(MARKUP).finish("failure", steps={MARKUP: "failure"})
    output = {"title": MARKUP, "summary": MARKUP}
    check = repo.suite(run.head_sha).add_check({"name": MARKUP, "output": output})
    repo.open_pull(title=MARKUP, body=MARKUP)
    repo.open_issue(title=MARKUP).comment("ada", MARKUP)
    expected = {
        f"actions/runs/{run.id}": [f"Run {run.id}, {MARKUP}: in_progress", f"{MARKUP}: failure"],
        f"actions/runs/{run.id}/job/{job.id}": [f"Job {MARKUP}: failure"],
        f"runs/{check.id}": [f"Check {MARKUP}: queued"],
        "pull/1": [f"Pull request 1, {MARKUP}", f"octocat: {MARKUP}"],
        "issues/2": [f"Issue 2, {MARKUP}", f"ada: {MARKUP}"],
        f"commit/{run.head_sha}": [f"Commit {run.head_sha}"],
        f"compare/release/2.14...{MARKUP}": [f"Comparison of release/2.14 with {MARKUP}"],
    }

    for path, phrases in expected.items():
        reply = await anonymous(f"GET {repo.html_url}/{path}")
        text = reply.body.decode()
        assert (reply.status, reply.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
        assert "<script" not in text
        assert [phrase for phrase in phrases if html.escape(phrase) not in text] == []


@pytest.mark.parametrize("path", ["actions/runs/7", "actions/runs/x/job/7", "pull/1", "wiki"])
async def test_a_link_to_nothing_gets_a_page_that_says_so(repo, anonymous, path):
    reply = await anonymous(f"GET {repo.html_url}/{path}")

    assert reply.status == 404
    assert b"<h1>acme/wheels: Not found</h1>" in reply.body


async def test_a_private_repository_has_no_pages(repo, anonymous):
    assert (await anonymous(f"GET {repo.html_url}")).status == 200
    repo.private = True
    assert (await anonymous(f"GET {repo.html_url}")).status == 404
