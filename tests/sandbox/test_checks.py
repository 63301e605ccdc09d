import pytest

BUTTON = {"label": "Retry", "identifier": "retry", "description": "Run it again"}
NOTE = {"path": "a", "start_line": 1, "end_line": 1, "annotation_level": "notice", "message": "m"}
OUTPUT = {"title": "Blocked", "summary": "gfx1151 failed"}


@pytest.fixture
async def check(repo, api):
    await api("POST check-runs", {"name": "gate", "head_sha": repo.head().sha})
    return repo.check("gate")


@pytest.mark.parametrize(
    "fields",
    [
        {"output": OUTPUT | {"summary": "é" * 32_768}},
        {"output": OUTPUT | {"text": "é" * 32_768}},
        {"output": OUTPUT | {"annotations": [NOTE] * 51}},
        {"output": {"title": "No summary"}},
        {"actions": [BUTTON] * 4},
        {"actions": [BUTTON | {"label": "x" * 21}]},
        {"actions": [BUTTON | {"identifier": "x" * 21}]},
        {"actions": [BUTTON | {"description": "x" * 41}]},
        {"status": "completed"},
        {"conclusion": "stale"},
        {"conclusion": None},
    ],
)
async def test_a_bad_update_changes_nothing(api, check, fields):
    assert (await api(f"PATCH check-runs/{check.id}", fields)).status == 422
    assert check.writes == 1


async def test_annotations_are_appended_on_update(api, check):
    output = OUTPUT | {"summary": "x" * 65_535, "annotations": [NOTE] * 50}
    for _ in range(2):
        await api(f"PATCH check-runs/{check.id}", {"output": output})

    assert (len(check.annotations), check.writes) == (100, 3)


async def test_a_completed_check_is_replaced_and_never_reopened(repo, api, check, events):
    await api(f"PATCH check-runs/{check.id}", {"conclusion": "failure"})
    await api(f"PATCH check-runs/{check.id}", {"status": "in_progress"})
    assert check.status == "completed"
    assert events() == ["check_run.created", "check_run.completed", "check_suite.completed"]

    await api("POST check-runs", {"name": "gate", "head_sha": check.head_sha})
    latest = (await api("GET commits/main/check-runs")).json["check_runs"]
    assert [check["status"] for check in latest] == ["queued"]
    assert (await api("GET commits/main/check-runs?filter=all")).json["total_count"] == 2


async def test_buttons_show_after_completion(github, api, check):
    await api(f"PATCH check-runs/{check.id}", {"actions": [BUTTON]})
    with pytest.raises(LookupError):
        check.press("Retry", "ada")

    await api(f"PATCH check-runs/{check.id}", {"conclusion": "failure"})
    check.press("Retry", "ada")
    payload = github.webhooks.log[-1].payload
    assert payload["requested_action"] == {"identifier": "retry"}
    assert payload["sender"]["login"] == "ada"


async def test_a_check_left_open_for_14_days_goes_stale(repo, api, check, clock):
    clock.now += 14 * 86_400
    api = await api.as_installation(repo)

    assert (await api("GET commits/main/check-runs")).json["check_runs"][0]["conclusion"] == "stale"


async def test_a_check_needs_a_known_commit(api):
    assert (await api("POST check-runs", {"name": "gate", "head_sha": "f" * 40})).status == 422
