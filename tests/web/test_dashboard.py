import asyncio
import html
import json
import re
import shlex

import aiohttp
import pytest

from bot.builds import policies
from bot.releases import holds
from bot.releases.model import Decision
from bot.work.queue import PARKED_AFTER
from tests.support import browser as browsers
from tests.support.recorded import builds_of, cell

HOME = "/r/acme/wheels"
TOKEN = "open-sesame"
MARKUP = "<script>alert(1)</script>"


async def get(world, path, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.request("GET", world.server.url + path, headers=headers) as response:
        return response.status, await response.text()


async def channel_status(world):
    document = json.loads((await get(world, "/status.json"))[1])
    assert document["schema_version"] == 1
    return document["repositories"]["acme/wheels"]["channels"]["nightly"]


async def park(world, key):
    world.tolerates_failures = True
    await world.db.work.begin(key)
    for _ in range(PARKED_AFTER):
        await world.db.work.postpone(key, lambda _: 3600, "acme/wheels did not answer")


async def load_nights(world):
    """Twenty nights of two cells, of which one passes every third night."""
    rows = "".join(
        cell(f"2026-08-{day:02}", day, gfx1151="failure" if day % 3 else "success")
        + cell(f"2026-08-{day:02}", day, "3.12", gfx1151="failure")
        for day in range(1, 21)
    )
    sha256 = (await world.db.notes.get(policies.REPOSITORIES, "acme/wheels")).policy_sha256
    await world.db.builds.add(*(each.replace(policy_sha256=sha256) for each in builds_of(rows)))


async def test_status_follows_a_run_and_the_pages_give_a_command_that_works(world):
    assert (await channel_status(world))["latest_run"] is None
    run = await world.new_ref()
    status = await channel_status(world)
    assert (status["latest_run"]["verdict"], status["in_flight"]) == ("pending", 1)

    await run.finish(failing=["gfx1151"])
    status = await channel_status(world)
    assert (status["latest_good"], status["blockers"][0]["cause"]) == (None, "gfx1151")

    run.run.rerun_failed()
    await run.finish()
    status = await channel_status(world)
    assert (status["latest_good"]["run_id"], status["blockers"]) == (run.run.id, [])
    assert status["latest_good"]["counts"]["passed"] == 2

    receipt = f"{HOME}/receipts/{status['last_promotion']['id']}"
    assert receipt in (await get(world, "/"))[1]
    for path in (receipt, f"{HOME}/runs/{run.run.id}", f"{HOME}/channels/nightly/families/gfx1151"):
        command = re.search("<code>(pip install .*?)</code>", (await get(world, path))[1])[1]
    *_, index, requirement = shlex.split(html.unescape(command))
    assert requirement == f"torch[device-gfx1151]=={run.torch_version}"
    assert "amd-torch-device-gfx1151" in await world.pip(
        index, requirement, platform="linux", python="3.12"
    )


async def test_all_that_stands_in_the_way_is_shown_as_text(world):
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
    assert "wheelgate parked --retry" in page
    assert html.escape(MARKUP) in page
    assert MARKUP not in page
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
        assert (status, "acme" in text) == (404 if path in pages else 200, False)
        assert (await get(world, path, "wrong"))[0] == 401
        status, text = await get(world, path, TOKEN)
        assert (status, "acme/wheels" in text) == (200, True)

    assert "did not answer" in (await get(world, "/", TOKEN))[1]

    await world.db.notes.delete(policies.REPOSITORIES, "acme/wheels")
    assert "acme" not in (await get(world, "/status.json"))[1]


async def test_earlier_nights_can_be_reached_and_bad_addresses_are_refused(world):
    await load_nights(world)
    channel = f"{HOME}/channels/fanout"

    _, page = await get(world, channel)
    assert f'{HOME}/runs/7"' in page
    assert f'{HOME}/runs/6"' not in page
    assert "?until=2026-08-06#runs" in page
    assert f'{HOME}/runs/1"' in (await get(world, f"{channel}?until=2026-08-06"))[1]

    await world.db.builds.set("build-20", branch="trial")
    assert '"label">branch trial<' in (await get(world, channel))[1]

    for path in ("channels/%00", "channels/fanout/families/x", "runs/99", f"runs/{'9' * 30}"):
        assert (await get(world, f"{HOME}/{path}"))[0] == 404
    for until in ("soon", "9999-12-31"):
        assert (await get(world, f"{channel}?until={until}"))[0] == 400
    async with aiohttp.request("GET", world.server.url) as response:
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; ")


_COLOURS = """
return [...document.querySelectorAll('main *')]
  .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
  .map(e => {
    let behind = e;
    while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)')
      behind = behind.parentElement;
    return [getComputedStyle(e).color, getComputedStyle(behind).backgroundColor];
  })
"""


def luminance(colour):
    parts = (int(part) / 255 for part in re.findall(r"\d+", colour)[:3])
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
    return sum(c * weight for c, weight in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))


def check_page(browser, scheme):
    """It fits a phone, follows the scheme, and its text has the contrast of WCAG AA."""
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    colours = [tuple(map(luminance, pair)) for pair in browser.execute_script(_COLOURS)]
    assert (colours[0][0] > colours[0][1]) == (scheme == "dark")
    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in colours) >= 4.5


@pytest.mark.slow
@pytest.mark.skipif(not browsers.programs(), reason="Chromium or chromedriver is absent")
async def test_a_browser_signs_in_and_every_page_reads_well_on_a_phone(idle_world):
    idle_world.repo.private = True
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    world = await idle_world.start()
    await (await world.new_ref()).finish()
    await load_nights(world)
    url = world.server.url

    def browse():
        with browsers.chromium() as browser:
            browser.get(url)
            assert "Nothing to show" in browser.page_source
            browser.get(url.replace("//", f"//ada:{TOKEN}@") + "/sign-in")
            browser.get(url)
            squares = browser.find_elements("xpath", "(//tr[th/a='gfx1151'])[last()]/td")
            assert [square.text for square in squares[-3:]] == ["1/2", "✕ 0/2", "✕ 0/2"]
            links = [url]
            for part in ("/channels/", "/families/", "/runs/20", "/receipts/"):
                link = browser.find_element("css selector", f"main a[href*='{part}']")
                links.append(link.get_attribute("href"))
            for scheme in ("light", "dark"):
                for link in links:
                    browsers.visit(browser, link, width=360, scheme=scheme)
                    check_page(browser, scheme)
            return [each["message"] for each in browser.get_log("browser")]

    assert await asyncio.to_thread(browse) == []
