"""The install, search and sign-in pages in Chromium, on a phone and on a desktop."""

import asyncio
from urllib.parse import quote

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.scenarios.test_known_failures_release import TEST, listing, pass_with_a_known_failure
from tests.support import browser as browsers
from tests.support.known_good import with_known_good
from tests.support.policies import POLICY, changed
from tests.support.pulls import open_issue
from tests.web.test_browser import WIDTHS, check_page, find, follow, pytestmark, text
from tests.web.visits import HOME, TOKEN, resolve

__all__ = ["pytestmark"]

TWO_DEVICES = changed('["gfx942"]', '["gfx940", "gfx942"]')
WINDOWS = """
[workflows.windows]
file = "windows.yml"
platform = "windows"
fan_out = true
[channels.windows]
observe = ["schedule"]
workflows = ["windows"]
python = ["3.12"]
refs = ["main"]
staging = "s3://wheels/staging/"
release = "s3://wheels/windows/"
"""
FAMILY = f"{HOME}/channels/nightly/families/"


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as chromium:
        yield chromium


async def at_each_width(world, browser, check):
    """Run `check(visit)` at each width. Every page that it visits must fit and log no CSP error."""
    for width in WIDTHS:

        def visit(path, width=width):
            browsers.visit(browser, world.server.url + path, width=width)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            if width == 360:
                check_page(browser, "light")
            assert [
                line for line in browser.get_log("browser") if line["source"] != "network"
            ] == []

        await asyncio.to_thread(check, visit)


def nightly(browser):
    return browser.find_element("xpath", "//article[h2/a='nightly']")


def links(element):
    return [link.get_dom_attribute("href") for link in find(element, "a")]


def commands(browser):
    return [box for box in find(browser, "textarea") if box.is_displayed()]


def press(browser, letter):
    ActionChains(browser).key_down(Keys.CONTROL).send_keys(letter).key_up(Keys.CONTROL).perform()


async def yanked_release(world, ref):
    run = await world.new_ref(ref)
    await run.finish()
    [receipt] = [receipt for receipt in world.receipts() if receipt.run_id == run.run.id]
    await open_issue(world).say(f"/wheelgate yank {receipt.id} Wrong & sums", "acme")
    await open_issue(world).say("/wheelgate resume channel=nightly", "acme")
    await world.settle()
    assert (await world.db.promotions.get(receipt.id)).yanked
    return receipt


async def test_a_missing_release_is_explained_and_no_other_gpu_is_offered(idle_world, browser):
    policy = changed('{ linux = "linux-gfx1151" }', '{ linux = "l", windows = "w" }') + WINDOWS
    world = await idle_world.start(with_known_good(policy=policy))
    yanked = await yanked_release(world, "release/2.13")
    failed = await world.new_ref("release/2.14")
    await failed.finish(failing=["gfx94X"])
    await world.new_ref("release/2.15")
    reasons = {
        "ref=release/2.13": ("Its release was yanked.", f"{HOME}/receipts/{yanked.id}"),
        "ref=release/2.14&python=3.12.3": ("Its tests failed.", f"{HOME}/runs/{failed.run.id}"),
        "ref=release/2.15": ("It is being built or tested.", FAMILY + "gfx94X"),
        "platform=windows": ("It is never built for windows.", FAMILY + "gfx94X"),
    }

    def check(visit):
        for query, (reason, link) in reasons.items():
            visit(f"/install?gpu=gfx942&{query}")
            section = nightly(browser)
            assert text(section, ".absent h3") == "No release for gfx942, of family gfx94X"
            assert [line.text for line in find(section, ".absent b")] == [reason]
            assert {link, FAMILY + "gfx94X"} <= set(links(section))
            assert ("gfx1151" in section.text, commands(browser)) == (False, [])
        visit("/install?gpu=gfx1151&ref=release/2.14&python=Python+3.12.3")
        assert Select(browser.find_element("name", "python")).first_selected_option.text == "3.12"
        assert "Its tests passed, but other failures block the release." in nightly(browser).text
        assert len(commands(browser)) == 1

    await at_each_width(world, browser, check)


async def test_a_command_shows_once_and_whole_and_is_copied_by_keyboard(idle_world, browser):
    world = await idle_world.start(with_known_good())
    run = await world.new_ref()
    await run.finish()
    pages = ["/install?gpu=gfx1151", FAMILY + "gfx1151"]
    copied = set()

    def check(visit):
        for path in (
            f"{HOME}/receipts/{world.receipts()[0].id}",
            f"{HOME}/runs/{run.run.id}",
            *pages,
        ):
            visit(path)
            boxes = commands(browser)
            assert len(boxes) == 1 if path in pages else boxes
            for box in boxes:
                assert box.get_property("scrollHeight") <= box.get_property("clientHeight")
                assert box.get_property("scrollWidth") <= box.get_property("clientWidth")
        boxes[0].click()
        assert boxes[0].get_property("selectionEnd") - boxes[0].get_property("selectionStart") > 200
        visit(pages[0])
        for _ in range(20):
            if browser.switch_to.active_element.tag_name != "textarea":
                ActionChains(browser).send_keys(Keys.TAB).perform()
        press(browser, "c")
        visit("/search")
        browser.find_element("name", "q").click()
        press(browser, "v")
        copied.add(browser.find_element("name", "q").get_property("value"))

    await at_each_width(world, browser, check)

    [command] = copied
    assert (await resolve(world, command))["amd-torch-device-gfx1151"] == run.torch_version


async def test_after_back_the_form_and_the_commands_agree(world, browser):
    await (await world.new_ref()).finish()

    def check(visit):
        visit("/install?gpu=gfx942")
        Select(browser.find_element("name", "gpu")).select_by_visible_text("gfx1151")
        follow(browser, find(browser, "button")[0])
        for step, gpu in ((browser.back, "gfx942"), (browser.forward, "gfx1151")):
            step()
            assert Select(browser.find_element("name", "gpu")).first_selected_option.text == gpu
            assert f"torch[device-{gpu}]" in text(browser, ".install")

    await at_each_width(world, browser, check)


async def test_what_was_not_tested_or_is_known_to_fail_comes_before_the_command(
    idle_world, browser
):
    world = await idle_world.start(listing(TWO_DEVICES))
    run = await world.new_ref()
    run.cell.build()
    run.cell.test("gfx94X", evidence=run.cell.evidence("gfx94X").replace(gpus=("gfx942",)))
    pass_with_a_known_failure(run.cell)
    await run.finish()
    warnings = {
        "gfx906": ["Not tested on gfx906."],
        "gfx940": ["Not tested on gfx940."],
        "gfx942": [],
        "gfx1151": ["1 known failure."],
    }

    def check(visit):
        for gpu, expected in warnings.items():
            visit(f"/install?gpu={gpu}")
            notices = find(browser, ".notice strong")
            assert [notice.text for notice in notices] == expected
            assert all(notice.rect["y"] < commands(browser)[0].rect["y"] for notice in notices)
        assert TEST in text(browser, ".notice")
        assert links(find(browser, ".notice")[0]) == [world.policy.known_failure[0].issue]
        follow(browser, "released")
        assert TEST in text(browser)
        assert "Not tested on gfx906." in [
            notice.text for notice in find(browser, ".notice strong")
        ]

    await at_each_width(world, browser, check)


async def test_the_search_field_finds_a_receipt_and_its_yank(world, browser):
    receipt = await yanked_release(world, "release/2.13")
    await (await world.new_ref("release/2.14")).finish()
    assert len(world.receipts()) == 2
    wheel = next(file for file in receipt.files if file.name.startswith("torch-"))
    version = wheel.name.split("-")[1]
    url = f"{world.index_url}nightly/torch/{quote(wheel.name)}#sha256={wheel.sha256}"
    queries = [
        wheel.name,
        quote(wheel.name),
        url,
        version,
        "torch==2.13.0",
        f"sha256:{wheel.sha256}",
    ]

    def search(visit, query):
        visit("/search")
        browser.find_element("name", "q").send_keys(query)
        follow(browser, find(browser, "button")[0])
        visit(browser.current_url.removeprefix(world.server.url))

    def check(visit):
        visit("/")
        follow(browser, "Search")
        for query, answer in {"torch==1.0": "No receipt.", '"><b>': '“"><b>” is not'}.items():
            search(visit, query)
            assert answer in text(browser, ".notice")
        for query in queries:
            search(visit, query)
            [found] = find(browser, ".found")
            assert "Wrong & sums" in text(found, ".notice.bad")
        assert wheel.name in found.text
        follow(browser, "Receipt")
        assert text(browser, "h1") == f"Receipt {receipt.id}"

    await at_each_width(world, browser, check)


async def test_signed_out_every_page_first_offers_to_sign_in(idle_world, browser):
    idle_world.repo.private = True
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    world = await idle_world.start(POLICY)
    await (await world.new_ref()).finish()
    [receipt] = world.receipts()
    paths = ["/", "/install?gpu=gfx942", f"/search?q={receipt.files[0].sha256}"]
    paths += [f"{HOME}/receipts/{receipt.id}", "/r/acme/absent/receipts/1"]

    def check(visit):
        pages = set()
        for path in paths:
            visit(path)
            pages.add((browser.title, text(browser)))
            assert text(browser).startswith("Sign in\nSign in\n")
            back = "" if path == "/" else f"?next={quote(path, safe='')}"
            assert links(find(browser, "main")[0]) == [f"/sign-in{back}"]
        assert len(pages) == 1

    await at_each_width(world, browser, check)
