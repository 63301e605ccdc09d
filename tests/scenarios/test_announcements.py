"""What receivers hear, from the real server."""

import asyncio
import time
from email.utils import formatdate

import pytest
from structlog.testing import capture_logs

from bot.notify.news import find_news
from bot.notify.outbox import OUTBOX, PAUSES
from bot.policy.load import DEFAULT_PATH
from bot.releases import holds
from bot.releases.model import Decision
from bot.retries import retry
from bot.work.keys import NewsKey
from bot.work.queue import PARKED_AFTER
from tests.released.calls import fetch
from tests.support.onward import STABLE, go_on, nightly
from tests.support.policies import POLICY, adding
from tests.support.receivers import SECRET, TOKEN, receiving
from tests.support.recovery import REPOSITORY, Outage, back_up, decision, hold, restart, yank
from tests.support.servers import until

slow = pytest.mark.slow


@pytest.fixture
async def receivers(idle_world):
    async with receiving() as found:
        found.add_to(idle_world)
        yield found


async def yank_in_store(world, receipt):
    file = world.root / DEFAULT_PATH.rpartition("/")[2]
    file.write_text(world.localise(POLICY))
    arguments = "yank", receipt.id, "--policy", file, "--reason", "Bad sums.", "--actor", "me"
    status, output = await world.wheelgate(*arguments, DATABASE_URL="", WHEELGATE_CONFIG="")
    assert status == 0, output


async def test_a_release_reaches_each_receiver_that_wants_it(idle_world, receivers):
    receivers.add_to(idle_world, "slack", 'repositories = ["Acme/Wheels"]')
    receivers.add_to(idle_world, "yanks", 'events = ["yanked"]')
    receivers.add_to(idle_world, "other", 'channels = ["fanout"]')
    receipt = await nightly(await idle_world.start())

    [data], [message] = receivers.data("released"), receivers.accepted["slack"]
    assert (data["receipt"], data["run_url"]) == (receipt.id, receipt.run_url)
    assert (data["repository"], data["channel"]) == (REPOSITORY, "nightly")
    assert "Not tested on gfx906." in data["details"]
    assert f"Released {receipt.id}: {len(receipt.files)} files of 1 cell." in message["text"]
    assert sorted(receivers.tries) == ["hook", "slack"]


@slow
async def test_a_blocked_run_and_a_stale_channel_are_each_announced_once(idle_world, receivers):
    world = await idle_world.start()
    run = await world.fan_out()
    await run.finish(failing=["gfx94X", "gfx1151"])
    await world.skip(61)
    assert receivers.types() == ["blocked"]

    await run.press("Retry failed")
    await run.finish(failing=["gfx1151"])
    for _ in range(3):
        await world.skip(24 * 3600)

    assert receivers.types() == ["blocked", "stale"]
    [data] = receivers.data("blocked")
    assert (data["run_id"], data["channel"]) == (run.run.id, "fanout")
    assert [("gfx94X" in line, "gfx1151" in line) for line in data["details"]] == [(1, 0), (0, 1)]


@slow
async def test_a_run_is_not_blocked_until_its_retries_end(idle_world, receivers, monkeypatch):
    start_attempt, looks = retry.start_attempt, []

    async def after_a_look_for_news(context, *arguments):
        looks.append(await find_news(context, NewsKey(REPOSITORY, "nightly"), []))
        return await start_attempt(context, *arguments)

    monkeypatch.setattr(retry, "start_attempt", after_a_look_for_news)
    world = await idle_world.start(POLICY + "[channels.nightly.retry]\nper_job = 1\n")
    run, heard = await world.new_ref(), []
    for _ in range(2):
        run.cell.play(only=["gfx94X"])
        run.cell.job("gfx1151").finish("failure", steps={"Set up job": "failure"})
        await run.finish()
        await world.skip(301)
        heard.append(receivers.types())

    assert (len(looks), heard) == (1, [[], ["blocked"]])


@slow
async def test_a_run_that_passed_but_cannot_ship_is_announced_as_blocked(idle_world, receivers):
    world = await idle_world.start()
    run = await world.new_ref()
    await hold(world)
    await run.finish()
    next((world.stores / "staging").rglob("torchaudio*.whl")).unlink()
    await hold(world, on=False)
    await world.skip(61)

    assert receivers.types() == ["held", "blocked"]
    assert "torchaudio" in receivers.data("blocked")[0]["details"][0]


@slow
async def test_a_yank_is_announced_for_each_channel_even_if_undone_at_once(idle_world, receivers):
    world = await idle_world.start(STABLE)
    receipt = await nightly(world)
    onward = await go_on(world, receipt)
    await yank(world, receipt.id)
    await yank(world, receipt.id, on=False)
    await world.skip(301)

    both = {("nightly", receipt.id), ("stable", onward.id)}
    for kind in ("released", "yanked"):
        assert {(each["channel"], each["receipt"]) for each in receivers.data(kind)} == both
    assert sorted(receivers.types()) == ["held", "released", "released", "yanked", "yanked"]


@slow
@pytest.mark.parametrize("database", ["kept", "lost"])
async def test_a_yank_made_while_the_server_is_down_is_announced_once(
    idle_world, receivers, database
):
    world = await idle_world.start()
    receipt = await nightly(world)
    await world.stop()
    await yank_in_store(world, receipt)
    await (restart(world, restored=False) if database == "lost" else world.start_server())
    for _ in range(2):
        await world.skip(301)

    assert sorted(receivers.types()) == ["held", "released", "yanked"]
    [data] = receivers.data("yanked")
    assert (data["receipt"], data["actor"], data["reason"]) == (receipt.id, "me", "Bad sums.")


@slow
@pytest.mark.parametrize("restored", [False, True])
async def test_past_events_are_not_announced_again_after_a_database_loss(
    idle_world, receivers, restored
):
    world = await idle_world.start(adding("channels.nightly", "stale_hours = 1"))
    back_up(world)
    await yank(world, (await nightly(world)).id)
    await (await world.new_ref("release/2.15")).finish(failing=["gfx1151"])
    await world.skip(3700)
    told = sorted(receivers.types())
    assert told == ["blocked", "held", "released", "stale", "yanked"]

    await restart(world, restored=restored)
    for _ in range(2):
        await world.skip(301)

    assert sorted(receivers.types()) == told


@slow
async def test_a_newly_added_receiver_gets_no_past_events(world):
    await yank(world, (await nightly(world)).id)
    await (await world.new_ref("release/2.15")).finish(failing=["gfx1151"])
    await world.skip(10)
    await world.stop()
    async with receiving() as receivers:
        receivers.add_to(world)
        await world.start_server()
        await world.skip(301)
        assert not receivers.tries

        await hold(world, channel="fanout")
        assert receivers.types() == ["held"]


@slow
async def test_a_hold_is_announced_once_even_if_its_store_is_down(
    idle_world, receivers, monkeypatch
):
    outage, world = Outage(monkeypatch), await idle_world.start()
    outage.is_on = True
    await hold(world)
    assert receivers.types() == ["held"]

    outage.end()
    for _ in range(2):
        await world.skip(301)
    assert receivers.types() == ["held"]


@slow
async def test_shadow_mode_announces_no_release(idle_world, receivers):
    idle_world.configure(shadow=True)
    receivers.add_to(idle_world)
    world = await idle_world.start()
    await (await world.fan_out()).finish()
    await world.skip(301)

    assert await world.db.promotions.count(state="shadow") == 1
    assert not receivers.tries
    assert not list(world.stores.rglob("_wheelgate"))


@slow
async def test_user_text_is_escaped_in_slack_messages(idle_world, receivers):
    receivers.add_to(idle_world, "slack")
    world, reason = await idle_world.start(), '<!channel> &amp; <http://x|y> "*b*"\nReleased 1'
    why = Decision(actor="<@U1>", reason=reason, at=world.context.now())
    await holds.hold(world.context, REPOSITORY, "nightly", why)
    await world.settle()

    [message] = receivers.accepted["slack"]
    assert message["mrkdwn"] is False
    assert message["text"] == (
        "acme/wheels, channel nightly: &lt;@U1&gt; put the channel on hold: "
        '&lt;!channel&gt; &amp;amp; &lt;http://x|y&gt; "*b*" Released 1'
    )
    assert receivers.data("held")[0]["reason"] == reason


@slow
@pytest.mark.dbos
async def test_an_event_outlasts_a_restart_and_keeps_its_id(idle_world, receivers):
    receivers.answers["hook"] = 429, {"Retry-After": "200"}
    world = await idle_world.start()
    await nightly(world)
    await world.stop()
    receivers.answers.clear()
    await world.start_server()
    await world.skip(100)
    assert receivers.types() == []

    await world.skip(100)
    assert receivers.types() == ["released"]
    first, second = receivers.tries["hook"]
    assert first == second


@slow
@pytest.mark.dbos
async def test_a_receiver_that_hangs_holds_up_nothing(idle_world, receivers, monkeypatch):
    monkeypatch.setattr("bot.notify.endpoint.DEADLINE_SECONDS", 100)
    receivers.add_to(idle_world, "slow")
    world = await idle_world.start()
    run = await world.new_ref()
    receivers.answers["slow"] = asyncio.Event()
    await holds.hold(world.context, REPOSITORY, "fanout", decision(world))
    finishing = asyncio.create_task(run.finish())
    async with asyncio.timeout(60):
        while not ("released" in receivers.types() and receivers.tries["slow"]):
            await asyncio.sleep(0.02)

    assert world.released()
    assert receivers.types("slow") == []
    receivers.answers["slow"].set()
    await finishing
    assert receivers.types("slow") == ["held", "released"]


@slow
async def test_delivery_stops_after_ten_tries_and_leaks_no_secret(
    idle_world, receivers, monkeypatch
):
    monkeypatch.setattr("bot.notify.endpoint.DEADLINE_SECONDS", 0.2)
    for name in ("moved", "silent"):
        receivers.add_to(idle_world, name)
    receivers.answers = {
        "hook": (500, {"Retry-After": "soon"}),
        "moved": (307, {"Location": receivers.url("elsewhere")}),
        "silent": asyncio.Event(),
    }
    world = await idle_world.start()
    with capture_logs() as logs:
        await hold(world)
        shown = [(await fetch(world, path)).text for path in ("/", "/metrics", "/status.json")]
        shown.append(repr(await world.db.notes.all(OUTBOX, "hook")))
        for pause in (*PAUSES, 86400):
            await world.skip(pause)

    dropped = {each["receiver"]: each for each in logs if each["event"] == "announcement dropped"}
    assert {name: (each["tries"], each["cause"]) for name, each in dropped.items()} == {
        "hook": (10, "status 500"),
        "moved": (10, "status 307"),
        "silent": (10, "TimeoutError"),
    }
    assert "elsewhere" not in receivers.tries
    for secret in (TOKEN, SECRET[6:], f"127.0.0.1:{receivers.port}"):
        assert secret not in repr([logs, shown])


@slow
async def test_a_410_disables_the_receiver_and_keeps_its_events(idle_world, receivers):
    receivers.answers["hook"] = 410, {}
    world = await idle_world.start()
    await hold(world)
    await hold(world, channel="fanout")
    await world.stop()
    receivers.answers.clear()
    await world.start_server()
    for _ in range(PARKED_AFTER):
        await world.skip(5 * 86400)

    assert len(receivers.tries["hook"]) == 1
    assert "wheelgate_work_parked 1.0" in (await fetch(world, "/metrics")).text
    _, listed = await world.wheelgate("parked")
    assert "410 Gone and is disabled, with 2 events waiting" in listed
    assert TOKEN not in listed

    assert (await world.wheelgate("parked", "--retry", "receiver:hook"))[0] == 0
    await world.settle()
    assert [each["channel"] for each in receivers.data("held")] == ["nightly", "fanout"]
    assert receivers.tries["hook"][0] == receivers.tries["hook"][1]


@slow
@pytest.mark.parametrize("form", ["seconds", "date", "absent", "nonsense"])
async def test_a_429_pauses_every_event_of_the_receiver(idle_world, receivers, form):
    world = await idle_world.start()
    told = {"seconds": "600", "date": formatdate(time.time() + 600, usegmt=True), "nonsense": "-"}
    seconds = 600 if form in ("seconds", "date") else 60
    receivers.answers["hook"] = 429, {"Retry-After": told[form]} if form in told else {}
    await hold(world)
    receivers.answers.clear()
    await hold(world, channel="fanout")
    await world.skip(seconds / 2)
    assert len(receivers.tries["hook"]) == 1

    await world.skip(seconds / 2 + 1)
    assert [each["channel"] for each in receivers.data("held")] == ["nightly", "fanout"]


@slow
async def test_a_receiver_may_take_fifteen_seconds(idle_world, receivers):
    receivers.answers["hook"] = answer = asyncio.Event()
    world = await idle_world.start()
    holding = asyncio.create_task(hold(world))
    await until(lambda: receivers.tries)
    await asyncio.sleep(15)
    answer.set()
    await holding
    await world.skip(61)

    assert (len(receivers.tries["hook"]), receivers.types()) == (1, ["held"])
