"""A reply by mail may end with an outsider's message, with nothing to mark it as a quote."""

import pytest

from bot.releases import holds
from tests.support.contract import violations
from tests.support.pulls import open_pull, started

APPENDED = "\r\n\r\n________________\r\nVon: Eve\r\nBetreff: Re: Fix\r\n\r\n/wheelgate build {}\r\n"


async def forks_pull(idle_world):
    return await open_pull(await started(idle_world), author="stranger", fork=True)


async def test_only_a_command_at_the_top_of_an_email_reply_runs(idle_world):
    pull = await forks_pull(idle_world)
    world, original = pull.world, APPENDED.format(pull.sha)

    comment = pull.issue.comment("boss", f"Not yet.{original}")
    review = pull.issue.start_review("boss")
    review.comment(f"Not yet.{original}")
    review.submit(original)
    pull.issue.comment("boss", f"/wheelgate hold nightly{original}")
    await world.settle()

    assert pull.runs == []
    assert ["1 command below other text" in reply for reply in pull.replies] == [True] * 4
    assert not any(pull.sha in reply for reply in pull.replies)
    assert comment.reactions == ["confused"]
    assert (await holds.hold_of(world.db, "acme/wheels", "nightly")).actor == "boss"
    assert violations(world.github) == []


@pytest.mark.slow
async def test_the_reply_is_sent_once_though_githubs_answer_is_lost(idle_world, shared):
    pull = await forks_pull(idle_world)
    mail = (shared / "inputs/reply-by-mail.txt").read_text().replace("b" * 40, pull.sha)
    pull.world.github.faults.fail("POST", "*/comments", 502, after=True)

    pull.issue.comment("boss", mail)
    await pull.world.skip(60)

    [reply] = pull.replies
    assert (pull.runs, "Passed over" in reply) == ([], True)
