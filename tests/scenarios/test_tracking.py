"""A channel's tracking issue."""

from tests.support.contract import violations
from tests.support.policies import adding

TRACKED = adding("channels.nightly", "tracking_issue = true")
HOUR = 3600


async def test_one_issue_follows_the_channel_and_says_once_that_nothing_ships(idle_world):
    world = await idle_world.start(TRACKED)
    [issue] = world.repo.issues.values()
    assert "<!-- wheelgate:tracking nightly -->" in issue.body

    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    await world.skip(47 * HOUR)
    assert "| gfx1151 | 1 |" in issue.body
    assert issue.comments == []

    issue.close("ada")
    await world.skip(2 * HOUR)
    await world.skip(50 * HOUR)
    [notice] = issue.comments
    assert "Nothing has shipped from `nightly` for 48 hours" in notice.body
    assert "gfx1151" in notice.body
    assert issue.state == "open"

    run.run.rerun_failed()
    await run.finish()
    await world.skip(HOUR)
    assert world.receipts()[0].id in issue.body
    assert "What blocks now" not in issue.body

    await world.skip(48 * HOUR)
    assert len(issue.comments) == 2
    assert list(world.repo.issues.values()) == [issue]
    assert violations(world.github) == []


async def test_lost_responses_and_a_forged_marker_cause_no_duplicate_issue_or_comment(idle_world):
    idle_world.repo.open_issue("ada", "Mine", body="<!-- wheelgate:tracking nightly -->")
    faults = [
        idle_world.github.faults.fail("POST", path, 502, after=True)
        for path in ("*/issues", "*/comments")
    ]
    world = await idle_world.start(TRACKED)

    for seconds in (60, 49 * HOUR, 60):
        await world.skip(seconds)

    assert [fault.hits for fault in faults] == [1, 1]
    assert [len(issue.comments) for issue in world.repo.issues.values()] == [0, 1]


async def test_shadow_mode_opens_no_issue(idle_world):
    idle_world.configure(shadow=True)
    world = await idle_world.start(TRACKED)
    await world.skip(49 * HOUR)

    assert world.repo.issues == {}


async def test_a_deleted_issue_is_replaced(idle_world):
    world = await idle_world.start(TRACKED)
    deleted = world.repo.issues.pop(1)

    await world.new_ref()
    await world.skip(HOUR)
    await world.skip(HOUR)

    [issue] = world.repo.issues.values()
    assert issue is not deleted
    assert "release/2.14" in issue.body
