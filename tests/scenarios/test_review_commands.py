"""Commands typed in a pull request's review: in its body, on a line, or in reply to a line."""

import pytest

from bot.releases import holds
from tests.support.contract import violations
from tests.support.pulls import open_pull, started

pytestmark = pytest.mark.slow

HOLD = "/wheelgate hold nightly"


@pytest.fixture
async def world(idle_world):
    return await started(idle_world)


def draft(pull, place, text, user="dev"):
    """Begin a review with the text in that place. Returns the function that submits it."""
    thread = None
    if place == "reply":
        thread = pull.issue.reviews[0].comments[0]
    review = pull.issue.start_review(user)
    if place == "body":
        return lambda: review.submit(text, "approved")
    review.comment(text, reply_to=thread)
    return review.submit


async def answer(pull, submit):
    before = len(pull.replies)
    submit()
    await pull.world.settle()
    [reply] = pull.replies[before:]
    return reply


async def with_a_thread(world, **options):
    pull = await open_pull(world, **options)
    draft(pull, "line", "Is this needed?", "boss")()
    return pull


async def move(pull):
    pull.world.clock.advance(60)
    await pull.push()
    pull.world.clock.advance(60)


def reactions(pull):
    return [each.reactions for review in pull.issue.reviews[1:] for each in review.comments]


@pytest.mark.parametrize("place", ["body", "line", "reply"])
async def test_a_command_in_a_review_is_obeyed_or_answered(world, place):
    pull = await with_a_thread(world)
    await pull.finish(failing=["gfx1151"])

    refused = await answer(pull, draft(pull, place, "/wheelgate retry", "stranger"))
    misspelt = await answer(pull, draft(pull, place, "/wheelgate rerty"))
    assert "needs the role write" in refused
    assert "Did you mean 'retry'?" in misspelt
    assert pull.runs[0].attempt == 1

    obeyed = await answer(pull, draft(pull, place, "/wheelgate retry gfx1151\r\nLooks flaky."))
    assert f"Retrying the failed tests of gfx1151 in commit {pull.sha[:7]}" in obeyed
    assert pull.runs[0].attempt == 2
    assert reactions(pull) == ([] if place == "body" else [["confused"], ["confused"], ["+1"]])
    assert violations(world.github) == []


@pytest.mark.parametrize("place", ["body", "line", "reply"])
async def test_a_review_that_was_drafted_before_a_push_does_not_act_on_the_new_head(world, place):
    pull = await with_a_thread(world)
    submit = draft(pull, place, "/wheelgate cancel")
    await move(pull)

    reply = await answer(pull, submit)

    assert "**Refused.**" in reply
    assert f"Its head is now {pull.sha}" in reply
    assert pull.runs[0].conclusion is None

    # A new reply in a thread of the old commit means the new head, too.
    assert "Cancelled for" in await answer(pull, draft(pull, place, "/wheelgate cancel"))
    assert pull.runs[0].conclusion == "cancelled"


async def test_a_stale_review_may_run_channel_commands_or_name_the_new_head(world):
    pull = await open_pull(world)
    review = pull.issue.start_review("boss")
    await move(pull)

    await answer(pull, lambda: review.submit(f"/wheelgate cancel {pull.sha}\n{HOLD}"))

    assert pull.runs[0].conclusion == "cancelled"
    hold = await holds.hold_of(world.db, "acme/wheels", "nightly")
    assert (hold.actor, hold.reason) == ("boss", "Asked for by a review on #1.")


async def test_a_review_of_the_head_is_obeyed_though_the_push_was_never_heard_of(world):
    pull = await open_pull(world)
    world.github.events.remove("pull_request")
    world.github.webhooks.disturb(drop=1)
    pull.issue.push()
    world.github.webhooks.disturb()
    submit = draft(pull, "line", "/wheelgate plan")
    world.clock.advance(5)

    assert f"1 run of commit `{pull.sha[:7]}`" in await answer(pull, submit)


async def test_a_review_builds_a_fork_only_at_a_head_that_it_names(world):
    pull = await open_pull(world, author="stranger", fork=True)
    assert "name the commit" in await answer(pull, draft(pull, "body", "/wheelgate build"))

    submit = draft(pull, "line", f"/wheelgate build {pull.sha}")
    await move(pull)
    assert "is not the head" in await answer(pull, submit)
    assert world.repo.runs == []

    await answer(pull, draft(pull, "body", f"/wheelgate build {pull.sha}"))
    assert len(pull.runs) == 1


async def test_drafts_edits_dismissals_bots_quotes_and_code_do_nothing(world):
    pull = await open_pull(world)
    world.repo.add_collaborator("helper[bot]", "admin")
    for place in ("body", "line"):
        for text in (f"> {HOLD}", f"```suggestion\n{HOLD}\n```", f"Try `{HOLD}`"):
            draft(pull, place, text, "boss")()
        draft(pull, place, HOLD, "helper[bot]")()
        draft(pull, place, HOLD, "boss")
    review = pull.issue.start_review("boss")
    comment = review.comment("Hello")
    review.submit(None, "approved")
    comment.edit(HOLD)
    review.edit(HOLD)
    review.dismiss()
    await world.settle()

    assert pull.replies == []
    assert await holds.hold_of(world.db, "acme/wheels", "nightly") is None


async def test_lost_reviews_are_recovered_in_order_and_once_even_with_equal_ids(world):
    pull = await open_pull(world)
    world.github.webhooks.disturb(drop=1)
    review = pull.issue.start_review("boss")
    inline = review.comment(f"{HOLD} third")
    plain = pull.issue.comment("boss", f"{HOLD} first")
    review.id = inline.id = plain.id
    review.submit("/wheelgate resume nightly")
    world.github.webhooks.disturb(repeat=1)
    world.github.faults.fail("POST", "*/comments", after=True)
    world.github.faults.fail("POST", "*/pulls/comments/*/reactions")
    for seconds in (301, 20, 20):
        await world.skip(seconds)
    review.announce("submitted", "boss")
    inline.announce("created", "boss")
    await world.settle()

    first, second, third = pull.replies
    assert ("on hold" in first, "ships again" in second, "on hold" in third) == (True, True, True)
    assert (plain.reactions, inline.reactions) == (["+1"], ["+1"])
    assert (await holds.hold_of(world.db, "acme/wheels", "nightly")).reason == "third"


async def test_an_app_without_the_events_of_reviews_still_obeys_comments(world):
    world.github.events = [each for each in world.github.events if "review" not in each]
    pull = await open_pull(world)
    draft(pull, "body", "/wheelgate cancel")()
    await world.settle()

    assert pull.replies == []
    assert "Cancelled for" in await pull.say("/wheelgate cancel")
