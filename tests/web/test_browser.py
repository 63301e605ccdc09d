"""The dashboard in Chromium, on a phone and on a desktop."""

import asyncio
import re

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from bot.sandbox.pipeline import Pipeline
from tests.support import browser as browsers
from tests.support.policies import POLICY, adding, changed
from tests.support.pulls import PRESUBMIT, open_pull, started
from tests.web.visits import HOME, TOKEN, load_nights, resolve

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not browsers.programs(), reason="Chromium or chromedriver is absent"),
]

WIDTHS = (360, 1280)
FAMILIES = ["gfx94X", "gfx1151", *(f"gfx{number}X-dcgpu" for number in range(101, 109))]
MATRIX = POLICY.replace("{python} | {ref} /", "{python} | {ref} | {platform} | cu{cuda} /")
for old, new in {
    'platform = "linux"\nfan_out': 'platforms = ["linux", "windows"]\nfan_out',
    '{ linux = "linux-gfx1151" }': '{ linux = "linux-gfx1151", windows = "windows-gfx1151" }',
    '["gfx942"]': '["gfx940", "gfx942"]',
    "/fanout/": "/fanout/{platform}/cu{cuda}/",
    '["3.12", "3.13"]': '["3.12"]',
    "releases = true": 'releases = { reason = "No <runner> yet.", until = 2999-01-01 }',
}.items():
    MATRIX = changed(old, new, MATRIX)
MATRIX = adding("channels.fanout", 'matrix = { cuda = ["126", "130"] }', MATRIX)
KNOWN_GOOD = """known_good = "s3://wheels/good/{family}/cu{cuda}/"
known_good_url = "https://wheels.example.com/good/{family}/cu{cuda}/\""""
MATRIX = adding("channels.fanout", KNOWN_GOOD, MATRIX)
MATRIX += "".join(f'[families.{name}]\nrunners.linux = "r"\n' for name in FAMILIES[2:])

_RESULTS = """
return Object.fromEntries([...document.querySelectorAll('.grid tbody tr')].map(row => [
  row.cells[0].innerText,
  [...row.querySelectorAll('a .mark')].map(mark => ({
    url: mark.parentElement.href,
    line: getComputedStyle(mark).textDecorationLine,
    right: mark.getBoundingClientRect().right,
    heading: mark.closest('td').innerText.split('\\n')[0],
  })),
]))
"""
_HIDDEN = """
const e = document.activeElement, box = e.getClientRects()[0], y = box.top + box.height / 2;
const covered = x => !e.contains(document.elementFromPoint(x, y));
return e.matches('a') && [box.left + 2, box.right - 2].some(covered) ? e.outerHTML : null;
"""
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


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.get_log("browser")
    return chromium


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def text(browser, selector="main"):
    return find(browser, selector)[0].text


def follow(browser, link):
    """Click an element, or the first link with some text, and wait for the next page."""
    before = browser.current_url
    (browser.find_element("partial link text", link) if isinstance(link, str) else link).click()
    WebDriverWait(browser, 20, 0.02).until(lambda _: browser.current_url != before)


def hidden_focus(browser, start, steps):
    """The links that are covered or off screen when Tab, then Shift+Tab, gives them the focus."""
    browser.execute_script("arguments[0].focus()", start)
    hidden = []
    for back in [False] * steps + [True] * steps:
        keys = ActionChains(browser)
        keys = keys.key_down(Keys.SHIFT) if back else keys
        keys.send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
        hidden.append(browser.execute_script(_HIDDEN))
    return list(filter(None, hidden))


async def play(world, failing=()):
    """A run of every cell of MATRIX. Families fail on Linux with CUDA 13.0 only."""
    terms = world.terms("fanout", "fanout")
    run = world.repo.start_run("release.yml")
    cells = [
        terms.cell("3.12", "release/2.14", {"platform": platform, "cuda": cuda})
        for platform in ("linux", "windows")
        for cuda in ("126", "130")
    ]
    pipelines = {cell.label: Pipeline.of(run, terms, world.clock, cell) for cell in cells}
    for cell in cells:
        pipelines[cell.label].play(failing if cell == cells[1] else ())
    run.finish()
    await world.settle()
    return run, pipelines


async def test_a_visitor_can_reach_failed_jobs_and_install_commands_that_work_on_minio(
    idle_world, bucket, browser
):
    idle_world.configure(store=bucket.store)
    policy = MATRIX.replace("s3://wheels/", bucket.store)
    idle_world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    world = await idle_world.start_server()
    _, shipped = await play(world)
    await world.skip(20 * 86400)
    run, pipelines = await play(world, failing=["gfx1151"])
    url, broken = world.server.url, "linux py3.12 release/2.14 cuda=130"

    def job_url(label, family):
        return f"{run.html_url}/job/{pipelines[label].job(family).id}"

    def check_overview(width):
        browsers.visit(browser, url, width=width, height=640)
        [headline] = find(browser, ".headline")
        assert re.fullmatch(
            r"fanout: Last night \(.{10}\) shipped nothing: of its 4 cells, 1 is blocked "
            r"and 3 passed in a blocked run. Worst: gfx1151, in 1 cell.",
            headline.text,
        )
        assert headline.rect["y"] + headline.rect["height"] < 640
        assert [each.text for each in find(browser, ".shipped a")] == list(shipped)
        [job] = browser.find_elements("link text", "Open the job")
        assert job.get_attribute("href") == job_url(broken, "gfx1151")
        assert f"/wheelgate retry run={run.id}" in text(browser, ".retry")
        follow(browser, find(browser, ".blockers p a")[0])

    def check_run(width):
        rows = browser.execute_script(_RESULTS)
        assert list(rows) == sorted(pipelines)
        for label, results in rows.items():
            families = FAMILIES if label.startswith("linux") else ["gfx1151"]
            expected = [job_url(label, family) for family in [None, *families]]
            assert [each["url"] for each in results] == expected
            assert {each["line"] for each in results} == {"underline"}
            if width == 360:
                assert [each["heading"] for each in results] == ["Build", *families]
                assert max(each["right"] for each in results) <= 360
        [job] = find(browser, "#blockers a")
        assert job.get_attribute("href") == job_url(broken, "gfx1151")
        browsers.visit(browser, browser.current_url, width=max(width - 300, 360))
        assert hidden_focus(browser, find(browser, ".grid tbody a:has(.mark)")[0], 14) == []

    def choose(width):
        follow(browser, "Install")
        assert [each.text for each in find(browser, ".offers b")] == list(shipped)
        for name, value in {"gpu": "gfx942", "platform": "linux", "cuda": "130"}.items():
            Select(browser.find_element("name", name)).select_by_visible_text(value)
        follow(browser, find(browser, "button")[0])
        assert Select(browser.find_element("name", "gpu")).first_selected_option.text == "gfx942"
        assert [each.text for each in find(browser, ".install h3")] == [f"{broken} family gfx94X"]
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert f"{bucket.url}good/gfx94X/cu130/" in text(browser, ".install p code")
        commands = [each.text for each in find(browser, ".install textarea") if each.is_displayed()]
        follow(browser, "released 20 days ago")
        assert "Bypassed until 2999-01-01: No <runner> yet." in text(browser)
        return commands

    def browse():
        for width in WIDTHS:
            check_overview(width)
            check_run(width)
            commands = choose(width)
        return commands

    release, known_good = await asyncio.to_thread(browse)

    assert f"{bucket.url}fanout/linux/cu130/" in release
    versions = await resolve(world, release)
    assert versions["torch"] == versions["amd-torch-device-gfx942"] == shipped[broken].version
    assert "amd-torch-device-gfx940" not in versions
    assert f"{bucket.url}good/gfx94X/cu130/" in known_good
    assert (await resolve(world, known_good))["torch"] == pipelines[broken].version


async def test_a_visitor_signs_in_goes_back_in_time_and_can_read_every_page(idle_world, browser):
    idle_world.repo.private = True
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    world = await started(idle_world, PRESUBMIT)
    await (await world.new_ref()).finish()
    await load_nights(world)
    pull = await open_pull(world)
    await pull.finish()
    url, channel = world.server.url, f"{HOME}/channels/fanout"

    def sign_in():
        browsers.visit(browser, f"{url}{channel}?until=2026-08-06", width=360)
        assert "or it is private" in text(browser)
        link = browser.find_element("link text", "Sign in").get_attribute("href")
        browser.get(link.replace("//", f"//ada:{TOKEN}@", 1))
        browser.get(link)  # An address with a password only stands in for the dialog.
        assert browser.current_url == f"{url}{channel}?until=2026-08-06"
        assert "Runs up to 2026-08-06" in text(browser)
        browser.get_log("browser")

    def go_back(width):
        browsers.visit(browser, url + channel, width=width)
        squares = browser.find_elements("xpath", "//tr[th/a='gfx1151']/td")
        assert [square.text for square in squares[-3:]] == ["1/2", "✕ 0/2", "✕ 0/2"]
        follow(browser, find(browser, "a[aria-label='2026-08-18']")[0])
        follow(browser, find(browser, ".blockers b a")[0])
        assert hidden_focus(browser, find(browser, ".heat tbody a")[0], 16) == []
        for link, night in ((None, 18), ("Next night", 19), ("Previous night", 18)):
            follow(browser, link or find(browser, ".heat tbody a")[-1])
            assert f"up to the night of 2026-08-{night}." in text(browser, ".past")
        assert text(browser, ".headline").startswith("The night of 2026-08-18 shipped nothing: ")
        follow(browser, "Today")
        assert (browser.current_url, find(browser, ".past")) == (url + channel, [])

    def read_pull():
        browser.get(f"{url}{HOME}/runs/{pull.runs[0].id}")
        link = browser.find_element("partial link text", "pull request")
        assert link.get_attribute("href") == f"{world.repo.html_url}/pull/{pull.issue.number}"
        assert find(browser, ".bad, .warn") == []

    def read_all():
        browser.get(url)
        links = [url, f"{url}/install?gpu=gfx1151", f"{url}{channel}?until=2026-08-06"]
        for part in ("/families/", "/runs/20", "/receipts/"):
            links.append(find(browser, f"main a[href*='{part}']")[0].get_attribute("href"))
        for scheme in ("light", "dark"):
            for link in links:
                browsers.visit(browser, link, width=360, scheme=scheme)
                check_page(browser, scheme)
                assert find(browser, "nav a[href='/install']")[0].is_displayed()
        assert browser.get_log("browser") == []

    def browse():
        sign_in()
        read_pull()
        read_all()
        for width in WIDTHS:
            go_back(width)
            browser.get(f"{url}{channel}/")
            follow(browser, "Go to")
            assert text(browser, "h1") == "fanout"

    await asyncio.to_thread(browse)
