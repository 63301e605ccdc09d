import base64


async def test_pushes_send_what_github_sends(repo, events):
    repo.push("release/2.14")
    assert events() == ["push", "create", "check_suite.requested"]
    repo.push("release/2.14")
    assert events() == ["push", "check_suite.requested"]
    repo.tag("v1")
    assert events() == ["push", "create"]


async def test_contents_are_read_at_a_ref(repo, api):
    old = repo.push("main", {"policy.toml": "old"})
    repo.push("main", {"policy.toml": None})

    content = (await api(f"GET contents/policy.toml?ref={old}")).json["content"]
    assert base64.b64decode(content) == b"old"
    assert (await api("GET contents/policy.toml")).status == 404


async def test_a_comparison_starts_at_the_merge_base(repo, api):
    repo.push("topic", {"a": "1"})
    repo.push("main", {"b": "2"})

    comparison = (await api("GET compare/main...topic")).json
    assert comparison["status"] == "diverged"
    assert [file["filename"] for file in comparison["files"]] == ["a"]


async def test_a_fork_shows_only_through_its_pull_request(repo, api, events):
    pull = repo.open_pull("eve", {"a": "1"}, fork=True, branch="fix")
    sha = pull.push({"b": "2"})
    assert events() == ["pull_request.opened", "pull_request.synchronize"]

    check = (await api("POST check-runs", {"name": "gate", "head_sha": sha})).json
    assert (check["pull_requests"], check["check_suite"]["head_branch"]) == ([], None)
    assert [check.name for check in pull.checks] == ["gate"]
    assert (await api("GET pulls")).json[0]["head"]["sha"] == sha
    assert [file["filename"] for file in (await api("GET pulls/1/files")).json] == ["a", "b"]


async def test_a_merge_brings_the_files_to_the_base(repo, api):
    sha = repo.open_pull("ada", {"a": "1"}).merge()

    assert repo.head().files == {"a": b"1"}
    assert (await api("GET pulls")).json == []
    assert (await api("GET pulls/1")).json["merge_commit_sha"] == sha


async def test_own_comments_send_events_and_reactions_are_not_repeated(github, repo, api):
    issue = repo.open_issue()
    react = f"POST issues/comments/{issue.comment('ada', 'Hello').id}/reactions"

    assert [(await api(react, {"content": "eyes"})).status for _ in range(2)] == [201, 200]
    assert issue.comments[0].reactions == ["eyes"]
    assert (await api("POST issues/1/comments", {"body": "x" * 65_537})).status == 422
    await api("POST issues/1/comments", {"body": "Hello yourself"})
    assert github.webhooks.log[-1].payload["sender"]["type"] == "Bot"


async def test_issues_are_found_by_creator_and_include_pull_requests(repo, api):
    repo.open_issue("ada")
    repo.open_pull()

    assert ["pull_request" in issue for issue in (await api("GET issues")).json] == [True, False]
    assert [issue["number"] for issue in (await api("GET issues?creator=ada")).json] == [1]
    assert (await api("DELETE issues/2/labels/nightly")).status == 404
