import html
import json
import re

import aiohttp
import pytest

from bot.builds import policies
from bot.releases import holds
from bot.releases.model import Decision
from bot.work.queue import PARKED_AFTER
from tests.support.onward import WITH_SUITE, nightly, suite_story
from tests.support.policies import adding
from tests.support.pulls import open_issue
from tests.web.visits import HOME, TOKEN, get, load_nights, pip_commands, resolve

MARKUP = "<script>alert(1)</script>"
WRONG = {
    f"{HOME}/channels/fanout?until=soon": (400, "not “soon”"),
    "/?until=9999-12-31": (400, "not “9999-12-31”"),
    f"{HOME}/runs/abc": (404, "“abc” is not the number of a run"),
    f"{HOME}/runs/99": (404, "no run 99"),
    f"{HOME}/runs/{'9' * 30}": (404, "is not the number of a run"),
    f"{HOME}/receipts/%00": (404, "has no receipt"),
    f"{HOME}/channels/%00": (404, f'href="{HOME}/channels/nightly"'),
    f"{HOME}/channels/%3Cscript%3E": (404, "no channel “<script>”"),
    f"{HOME}/channels/fanout/families/gfx115": (404, "gfx1151"),
    f"{HOME}/channels/fanout/?until=2026-08-06": (404, '/channels/fanout?until=2026-08-06">Go to'),
    HOME: (404, f'href="{HOME}/channels/fanout"'),
    f"{HOME}/": (404, "Leave out the slash"),
    "/r/acme/other/runs/1": (404, "no repository acme/other"),
    "//": (404, "There is no page"),
    "/static/absent.css": (404, "no page /static/absent.css"),
    "/%ff%00/": (404, "There is no page"),
    "/install?gpu=gfx1&python=3.12": (404, '/install?python=3.12">Choose again'),
    "/sign-in": (401, "nobody can sign in"),
}
"""Addresses, each with its status and with what its page must hold."""


async def channel_status(world):
    document = json.loads((await get(world, "/status.json"))[1])
    assert document["schema_version"] == 1
    return document["repositories"]["acme/wheels"]["channels"]["nightly"]


async def park(world, key):
    world.tolerates_failures = True
    await world.db.work.begin(key)
    for _ in range(PARKED_AFTER):
        await world.db.work.postpone(key, lambda _: 3600, "acme/wheels did not answer")


async def test_status_follows_a_run_and_the_pages_give_a_command_that_works(world):
    assert (await channel_status(world))["latest_run"] is None
    run = await world.new_ref()
    status = await channel_status(world)
    assert (status["latest_run"]["verdict"], status["in_flight"]) == ("pending", 1)

    await run.finish(failing=["gfx1151"])
    status = await channel_status(world)
    assert (status["latest_good"], status["blockers"][0]["cause"]) == (None, "gfx1151")

    retry = re.search("<code>(/wheelgate .*?)</code>", (await get(world, "/"))[1])[1]
    assert retry in (await get(world, f"{HOME}/runs/{run.run.id}"))[1]
    await open_issue(world).say(retry, "acme")
    await world.skip(10)
    await run.finish()
    status = await channel_status(world)
    assert (status["latest_good"]["run_id"], status["blockers"]) == (run.run.id, [])
    assert status["latest_good"]["counts"]["passed"] == 2

    receipt = f"{HOME}/receipts/{status['last_promotion']['id']}"
    assert receipt in (await get(world, "/"))[1]
    family = f"{HOME}/channels/nightly/families/gfx1151"
    for path in (receipt, f"{HOME}/runs/{run.run.id}", family, "/install?gpu=GFX1151"):
        commands = pip_commands((await get(world, path))[1])
        assert commands
    versions = await resolve(world, *commands)
    assert versions["torch"] == versions["amd-torch-device-gfx1151"] == run.torch_version

    yank = Decision(actor="ada", reason="Bad.", at=world.context.now())
    await world.db.promotions.set(status["last_promotion"]["id"], yanked=yank)
    assert pip_commands((await get(world, "/install?gpu=gfx1151"))[1]) == []


async def test_holds_errors_and_parked_work_are_shown_as_text(idle_world):
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    world = await idle_world.start()
    decision = Decision(actor="ada", reason=MARKUP, at=world.context.now())
    await holds.hold(world.context, "acme/wheels", "nightly", decision)
    await (await world.new_ref()).finish()
    world.github.faults.fail("POST", "*/dispatches", 422)
    world.source.push("release/2.15")
    await world.settle()
    world.repo.push(files={".github/wheelgate.toml": "version = 1\ncolour = 2"})
    await world.settle()
    await park(world, "cleanup:acme/wheels")

    _, page = await get(world, "/")

    for heading in ("On hold", "Passed, and not released", "without a run", "policy is broken"):
        assert heading in page
    assert "1 promotion has not shipped" in page.partition("Nothing blocks.")[2]
    assert "wheelgate parked --retry" in page
    _, signed_in = await get(world, "/", TOKEN)
    assert html.escape(MARKUP) in signed_in
    assert MARKUP not in signed_in
    assert "did not answer" not in page + (await get(world, "/status.json"))[1]


async def test_a_private_repository_shows_only_to_a_holder_of_the_token(idle_world):
    idle_world.repo.private = True
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    world = await idle_world.start()
    run = await world.new_ref()
    await run.finish()
    for key in ("cleanup:acme/wheels", "release:s3://acme/wheels/", "source:acme/pytorch"):
        await park(world, key)
    channel = f"{HOME}/channels/nightly"
    pages = [channel, f"{channel}/families/gfx94X", f"{HOME}/runs/{run.run.id}"]
    pages.append(f"{HOME}/receipts/{world.receipts()[0].id}")

    for path in ("/", "/status.json", *pages):
        status, text = await get(world, path)
        if path in pages:
            _, absent = await get(world, path.replace("acme", "none"))
            assert (status, text.partition("<footer")[0]) == (
                404,
                absent.partition("<footer")[0].replace("none", "acme"),
            )
        else:
            assert (status, "acme" in text) == (200, False)
        assert (await get(world, path, "wrong"))[0] == 401
        status, text = await get(world, path, TOKEN)
        assert (status, "acme/wheels" in text) == (200, True)

    assert "did not answer" in (await get(world, "/", TOKEN))[1]
    assert pip_commands((await get(world, "/install?gpu=gfx942", TOKEN))[1])
    assert "acme" not in (await get(world, "/install"))[1]
    for path in (channel, "/sign-in"):
        assert "<p>The token is wrong." in (await get(world, path, "wrong"))[1]

    back = {f"{channel}?until=2026-08-06": f"{channel}?until=2026-08-06"}
    back |= dict.fromkeys(["//127.0.0.1:1/", "/\\127.0.0.1:1", "http://127.0.0.1:1/", "/\n/"], "/")
    for asked, expected in back.items():
        options = {"params": {"next": asked}, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        url = f"{world.server.url}/sign-in"
        async with aiohttp.request("GET", url, allow_redirects=False, **options) as response:
            assert response.headers["Location"] == expected

    await world.db.notes.delete(policies.REPOSITORIES, "acme/wheels")
    assert "acme" not in (await get(world, "/status.json"))[1]


async def test_earlier_nights_can_be_reached_and_bad_addresses_are_refused(world):
    await load_nights(world)
    channel = f"{HOME}/channels/fanout"

    _, page = await get(world, channel)
    assert f'{HOME}/runs/7"' in page
    assert f'{HOME}/runs/6"' not in page
    assert "?until=2026-08-06#runs" in page
    assert (
        f'{HOME}/runs/1?until=2026-08-06"' in (await get(world, f"{channel}?until=2026-08-06"))[1]
    )

    assert "families/gfx1151?until=2026-08-01" in (await get(world, f"{HOME}/runs/1"))[1]

    await world.db.builds.set("build-20", branch="trial")
    assert '"label">branch trial<' in (await get(world, channel))[1]

    for path, (code, named) in WRONG.items():
        status, page = await get(world, path)
        assert (status, named in html.unescape(page)) == (code, True), path
        assert ('<a href="/">Back' in page, "<script>" in page) == (True, False), path
    async with aiohttp.request("GET", world.server.url) as response:
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; ")


async def test_a_run_that_no_channel_takes_is_shown_with_the_reason(idle_world):
    world = await idle_world.start(adding("channels.fanout", 'run_name = "Nightly *"'))
    run = world.repo.start_run("release.yml", title=MARKUP)
    await world.settle()
    reason = "Its title does not fit the run_name of fanout."

    _, page = await get(world, "/")
    repository = json.loads((await get(world, "/status.json"))[1])["repositories"]["acme/wheels"]

    for part in ("1 run ships nowhere", run.html_url, html.escape(MARKUP), reason):
        assert part in page
    assert [(r["run_id"], r["reason"]) for r in repository["unclaimed_runs"]] == [(run.id, reason)]
    assert reason in (await get(world, f"{HOME}/runs/{run.id}"))[1]


@pytest.mark.slow
async def test_an_onward_channel_shows_what_is_ready_and_where_a_release_came_from(idle_world):
    world = await idle_world.start(WITH_SUITE)
    first, stable = await nightly(world), f"{HOME}/channels/stable"

    _, page = await get(world, "/")
    assert "It has taken no release of nightly yet. 1 release is ready to go on." in page
    await open_issue(world).say(re.search("<code>(/wheelgate .*?)</code>", page)[1], "acme")
    assert "waiting for its tests" in (await get(world, stable))[1]
    suite = await suite_story(world)
    await suite.finish()
    await world.skip(3 * 86400)

    _, page = await get(world, stable)
    assert "It last took a release of nightly 3 days ago, of 1 cell." in page
    assert ("Nothing has shipped" in page, "policy lacks" in page) == (False, False)
    assert "It builds nothing" in (await get(world, f"{HOME}/runs/{suite.run.id}"))[1]
    _, receipt = await get(world, f"{HOME}/receipts/{first.id}-stable")
    assert f'{first.id}">Released to nightly' in receipt
    assert f"run {suite.run.id}" in receipt
    [command] = pip_commands((await get(world, f"{stable}/families/gfx1151"))[1])
    assert f"{world.index_url}stable/" in command
    assert command in pip_commands((await get(world, "/install?gpu=gfx1151"))[1])
    assert "amd-torch-device-gfx1151" in await resolve(world, command)
    assert (await get(world, "/status.json"))[0] == 200
