"""A hold, a discard or a yank stops a build wherever it is on its way, or says that it did not."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from bot.errors import Refused
from bot.index import decisions
from bot.index.download import download
from bot.index.readers import open_reader
from bot.releases import holds, publishing
from bot.releases.onward.queueing import promote_onward
from tests.support.onward import STABLE, WITH_SUITE, go_on, nightly, suite_story
from tests.support.policies import adding
from tests.support.pulls import open_issue, started
from tests.support.recovery import (
    ONE_STORE,
    REPOSITORY,
    Outage,
    decision,
    hold,
    restart,
    shown,
    yank,
)

slow = pytest.mark.slow
SOAKING = adding("channels.stable", "soak_hours = 1", STABLE)
THREE = f"""{STABLE}
[channels.lts]
from = "stable"
families = ["gfx94X", "gfx1151"]
layout = "flat"
release = "s3://wheels/lts/"
release_url = "https://wheels.example.com/lts/"
"""


async def discard(world, run_id):
    done = await holds.discard(world.context, REPOSITORY, run_id, decision(world))
    await world.settle()
    return done


async def order(world, way, command, subject):
    """Give a maintainer's command while a promotion's turn is under way, and return the answer."""
    if way == "slash":
        thread = open_issue(world)
        thread.issue.comment("boss", f"/wheelgate {command} {subject} Bad.")
        async with asyncio.timeout(60):
            while not thread.replies:
                await asyncio.sleep(0.01)
        return thread.replies[0].replace("\\", "")
    (policy := world.root / "policy.toml").write_text(world.localise(STABLE))
    alone = ["--policy", policy] if way == "store" else []
    return (await world.wheelgate(command, subject, "--reason=Bad.", *alone))[1]


def interrupt(monkeypatch, world, moment, act):
    """Await `act` once: just before a promotion is stored as `publishing`, or before its draft."""
    answers, change, publish = [], world.db.promotions.change, publishing._publish

    async def changing(name, how, *wakes):
        now = await world.db.promotions.get(name)
        if not answers and now.state != "publishing" and how(now).state == "publishing":
            answers.append(await act())
        return await change(name, how, *wakes)

    async def writing(*arguments):
        if not answers:
            answers.append(await act())
        return await publish(*arguments)

    if moment == "before the change":
        monkeypatch.setattr(world.db.promotions, "change", changing)
    else:
        monkeypatch.setattr(publishing, "_publish", writing)
    return answers


@slow
@pytest.mark.parametrize("moment", ["before the change", "before the draft"])
@pytest.mark.parametrize("way", ["cli", "slash"])
@pytest.mark.parametrize("command", ["hold nightly", "hold stable", "discard", "yank"])
async def test_a_last_moment_command_stops_an_onward_promotion_or_warns_that_it_has_begun(
    idle_world, monkeypatch, database_url, command, way, moment
):
    idle_world.environ["DATABASE_URL"] = database_url
    world = await started(idle_world, STABLE)
    first = await nightly(world)
    command, _, channel = command.partition(" ")
    act = lambda: order(world, way, command, channel or first.run_id)  # noqa: E731
    answers = interrupt(monkeypatch, world, moment, act)

    promotion = await go_on(world, first)

    [answer] = answers
    if moment == "before the change":
        state = {"hold": "held", "discard": "discarded", "yank": "refused"}[command]
        assert (promotion.state, world.released("stable")) == (state, []), answer
    else:
        assert promotion.state == ("yanked" if command == "yank" else "released")
        words = "is being published" if command == "discard" else "has begun"
        assert f"Promotion {promotion.id} {words}" in answer


@pytest.mark.parametrize("moment", ["before the change", "before the draft"])
async def test_a_last_moment_hold_stops_a_promotion_or_warns_that_it_has_begun(
    world, monkeypatch, moment
):
    act = lambda: holds.hold(world.context, REPOSITORY, "nightly", decision(world))  # noqa: E731
    answers = interrupt(monkeypatch, world, moment, act)

    await (await world.new_ref()).finish()

    [promotion], [answer] = await world.db.promotions.find(), answers
    if moment == "before the change":
        assert (promotion.state, world.released(), answer.warnings) == ("held", [], [])
        await hold(world, on=False)
        assert world.receipts()
    else:
        assert f"Promotion {promotion.id} has begun" in answer.warnings[0]


@slow
async def test_a_last_moment_yank_without_a_database_stops_an_onward_promotion(
    idle_world, monkeypatch
):
    world = await idle_world.start(STABLE)
    first = await nightly(world)
    act = lambda: order(world, "store", "yank", first.id)  # noqa: E731
    answers = interrupt(monkeypatch, world, "before the change", act)

    assert ((await go_on(world, first)).state, world.released("stable")) == ("refused", [])
    assert "does not stop a promotion that the server has begun" in answers[0]


@pytest.mark.parametrize("database", ["kept", pytest.param("lost", marks=slow)])
async def test_a_run_that_is_discarded_while_it_soaks_goes_no_further(idle_world, database):
    world = await idle_world.start(SOAKING)
    sound, bad = await nightly(world, "release/2.13"), await nightly(world)

    done = await discard(world, bad.run_id)
    if database == "lost":
        await restart(world, restored=False)
    ready = (await shown(world, "stable"))["ready"]
    await world.skip(3700)

    assert done.warnings == [f"Promotion {bad.id} is released: only a yank takes it back."]
    assert [each["id"] for each in ready] == [sound.id]
    assert [each.run_id for each in world.receipts("stable")] == [sound.run_id]
    for dry_run in (True, False):
        why = decision(world)
        with pytest.raises(Refused, match="A maintainer discarded it"):
            await promote_onward(world.context, REPOSITORY, bad.id, "stable", why, dry_run=dry_run)


@slow
async def test_a_discard_while_the_store_is_down_stops_the_soak_and_is_saved_later(
    idle_world, monkeypatch
):
    world, outage = await idle_world.start(SOAKING), Outage(monkeypatch)
    bad = await nightly(world)
    outage.is_on = True
    done = await discard(world, bad.run_id)
    outage.end()
    await world.skip(301)

    await restart(world, restored=False)
    await world.skip(3700)

    assert "keep the database" in done.warnings[-1]
    assert world.released("stable") == []


@slow
async def test_a_run_that_is_discarded_during_its_suite_stays_out_of_every_channel(idle_world):
    beside = THREE.removeprefix(STABLE).replace('"stable"', '"nightly"')
    world = await idle_world.start(WITH_SUITE + beside)
    first = await nightly(world)
    promotion = await go_on(world, first)
    suite = await suite_story(world)

    await discard(world, first.run_id)
    await suite.finish()

    assert (await world.db.promotions.get(promotion.id)).state == "discarded"
    with pytest.raises(Refused, match="discarded"):
        await go_on(world, first, "lts")
    assert world.released("stable") == world.released("lts") == []


@slow
async def test_discarding_a_suite_leaves_the_release_to_other_channels(idle_world):
    beside = THREE.removeprefix(STABLE).replace('"stable"', '"nightly"')
    world = await idle_world.start(WITH_SUITE + beside)
    await go_on(world, first := await nightly(world))

    await discard(world, (await suite_story(world)).run.id)

    assert await refusal(world, first) is None
    assert (await go_on(world, first, "lts")).state == "released"


async def refusal(world, receipt, channel=None):
    """Why a fetch through the channel's URL is refused, or None if it gets the files."""
    reader = open_reader(world.policy.channels[channel or receipt.channel].release_url)
    try:
        await asyncio.to_thread(download, reader, receipt.id, world.root / "dist" / receipt.id)
    except Refused as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    "then", ["kept", *(pytest.param(x, marks=slow) for x in ("lost", "upgraded"))]
)
async def test_cancel_discards_waiting_cells_and_leaves_released_ones(idle_world, then):
    policy = adding("channels.fanout", 'scope = "cell"', STABLE)
    world = await started(idle_world, policy.replace('from = "nightly"', 'from = "fanout"'))
    run = await world.fan_out()
    run.cells[1].requires = ["rocm==7"]
    await run.finish()
    await world.skip(130)
    [released] = world.receipts("fanout")

    await open_issue(world).say(f"/wheelgate cancel run={run.run.id}", "boss")
    if then == "upgraded":
        await as_stored_in_plain_text(world, "fanout")
        assert await refusal(world, released) is None
        await world.start_server()
    elif then == "lost":
        await restart(world, restored=False)
    await world.skip(301)

    assert {each.state for each in await world.db.promotions.find()} == {"discarded", "released"}
    assert await refusal(world, released) is None
    assert (await go_on(world, released)).state == "released"
    await discard(world, released.run_id)
    assert "was discarded" in await refusal(world, released)


async def as_stored_in_plain_text(world, channel):
    """Stop, and store a channel's cancels as revision 0005 did: as discards, with no note."""
    await world.stop()
    cipher = decisions.cipher_of(world.github.private_key)
    log = decisions.read_decisions(world.policy.channels[channel].destination, cipher)
    records = [r.replace(action="discard").model_dump(mode="json") for r in log]
    (world.stores / channel / decisions.DECISIONS).write_text(json.dumps({"records": records}))
    with closing(sqlite3.connect(world.root / "wheelgate.sqlite")) as db, db:
        db.execute("UPDATE app_version SET version_num = '0005'")
        db.execute("DROP TABLE app_search")
        db.execute("DELETE FROM app_note WHERE kind = 'discard'")


async def through(world, *channels):
    receipts = [await nightly(world)]
    for name in channels:
        receipts.append((await go_on(world, receipts[-1], name)).receipt)
    return receipts


async def test_fetch_refuses_a_discarded_run_and_a_held_channel_or_any_after_it(idle_world):
    world = await idle_world.start(THREE)
    receipts = await through(world, "stable", "lts")

    for number, name in enumerate(["nightly", "stable", "lts"]):
        await hold(world, channel=name)
        answers = [await refusal(world, each) for each in receipts]
        assert answers[:number] == [None] * number
        assert all(f"Channel {name} is on hold" in str(each) for each in answers[number:])
        await hold(world, on=False, channel=name)
    assert await refusal(world, receipts[-1]) is None

    await discard(world, (await nightly(world, "release/2.15")).run_id)
    assert await refusal(world, receipts[-1]) is None
    await discard(world, receipts[0].run_id)
    for each in receipts:
        assert f"Run {each.run_id} was discarded" in str(await refusal(world, each))


@slow
async def test_fetch_sees_the_hold_of_a_yank_that_no_server_has_seen(idle_world):
    world = await idle_world.start(STABLE)
    _, stable = await through(world, "stable")
    other = await nightly(world, "release/2.15")
    await world.stop()

    await order(world, "store", "yank", other.id)

    assert "Channel nightly is on hold" in str(await refusal(world, stable))
    await world.start_server()
    await hold(world, on=False)
    assert await refusal(world, stable) is None


@slow
@pytest.mark.parametrize(("held", "down"), [("nightly", "stable"), ("stable", "nightly")])
async def test_fetch_sees_a_hold_despite_an_outage_of_the_other_store(
    idle_world, monkeypatch, held, down
):
    world, outage = await idle_world.start(STABLE), Outage(monkeypatch, down)
    _, stable = await through(world, "stable")

    outage.is_on = True
    answer = await holds.hold(world.context, REPOSITORY, held, decision(world))
    outage.end()
    at_once = await refusal(world, stable)
    await world.skip(301)

    assert "fetch may not see it" in answer.warnings[0]
    assert bool(at_once) == (held == "stable")
    assert f"Channel {held} is on hold" in str(await refusal(world, stable))


@slow
async def test_fetch_follows_a_renamed_channel_and_ignores_one_that_shares_the_store(idle_world):
    world = await idle_world.start(ONE_STORE)
    first = await nightly(world)
    await hold(world, channel="fanout")
    assert await refusal(world, first) is None
    await hold(world, on=False, channel="fanout")
    await yank(world, (await nightly(world, "release/2.15")).id)

    await world.change_policy(ONE_STORE.replace("channels.nightly", "channels.renamed"))
    await world.skip(301)

    assert "Channel renamed is on hold" in str(await refusal(world, first, "renamed"))
    for heir in ("renamed", "fanout"):
        await hold(world, on=False, channel=heir)
    assert await refusal(world, first, "renamed") is None
