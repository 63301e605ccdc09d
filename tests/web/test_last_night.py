"""What a release engineer reads after a bad night, in Chromium on a phone and on a desktop."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from bot.sandbox.pipeline import Pipeline
from tests.support import browser as browsers
from tests.support.policies import adding, changed
from tests.support.pulls import PRESUBMIT, open_pull, started
from tests.web.test_browser import WIDTHS, browser, chromium, find, follow, pytestmark, text
from tests.web.visits import HOME, get, load_nights

__all__ = ["browser", "chromium", "pytestmark"]

CHANNEL, DAY = f"{HOME}/channels/fanout", 86400
BY_CELL = adding("channels.fanout", 'scope = "cell"\ntracking_issue = true')
TWO_REFS = changed('refs = ["release/2.14"]', 'refs = ["release/2.13", "release/2.14"]', BY_CELL)
MANY_REFS = [f"release/2.{minor}" for minor in range(1, 15)]

_CLIPPED = """
const cutOff = (cell, box) => {
  const own = cell.getBoundingClientRect(), frame = box.getBoundingClientRect();
  return own.width && (own.left < frame.left - 1 || own.right > frame.right + 1
    || own.bottom > frame.bottom + 1);
};
const scrolls = e => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1;
return [...document.querySelectorAll('main :has(table)')]
  .filter(box => scrolls(box) || [...box.querySelectorAll('td, th')].some(c => cutOff(c, box)))
  .map(box => box.tagName + '.' + box.className);
"""


async def play(world, results):
    """Play a run of some cells, given the failing families of each Python and ref."""
    terms, run = world.terms("fanout", "fanout"), world.repo.start_run("release.yml")
    for (python, ref), failing in results.items():
        Pipeline.of(run, terms, world.clock, terms.cell(python, ref)).play(failing)
    run.finish()
    await world.settle()
    return run


async def look(world, browser, path, check):
    """Open a page at each width, and check it."""

    def browse():
        for width in WIDTHS:
            browsers.visit(browser, world.server.url + path, width=width, height=640)
            check()

    await asyncio.to_thread(browse)


def texts(browser, selector):
    return [each.text for each in find(browser, selector) if each.is_displayed()]


def today(world):
    return str(datetime.fromtimestamp(world.clock(), UTC).date())


async def start_at_dawn(idle_world, policy):
    idle_world.clock.advance(DAY - idle_world.clock() % DAY + 60)
    return await idle_world.start(policy)


async def test_last_nights_cause_comes_first_and_older_blockers_have_dates(idle_world, browser):
    world = await start_at_dawn(idle_world, TWO_REFS)
    monday = today(world)
    await play(world, {(python, "release/2.13"): ["gfx94X"] for python in ("3.12", "3.13")})
    await world.skip(3 * DAY)
    await play(world, {("3.12", "release/2.14"): ["gfx1151"], ("3.13", "release/2.14"): []})

    def check():
        assert texts(browser, ".blockers li b") == ["gfx1151", "gfx94X"]
        latest, older = texts(browser, ".blockers ol > li")
        assert (monday in latest, monday in older) == (False, True)
        [headline] = find(browser, ".headline")
        assert headline.text.endswith("of its 2 cells: 1 is blocked. Worst: gfx1151, in 1 cell.")
        assert headline.rect["y"] + headline.rect["height"] < 640
        follow(browser, headline.find_element("link text", "gfx1151"))
        assert text(browser, "h1") == "gfx1151"

    await look(world, browser, "/", check)
    await look(world, browser, CHANNEL, check)


async def test_a_cell_that_was_built_twice_in_a_night_counts_once_everywhere(idle_world, browser):
    world = await start_at_dawn(idle_world, BY_CELL)
    await play(world, {("3.12", "release/2.14"): [], ("3.13", "release/2.14"): ["gfx1151"]})
    await world.skip(3600)
    await play(world, {("3.12", "release/2.14"): [], ("3.13", "release/2.14"): []})
    await world.skip(3600)
    sentence = "shipped all its 2 cells."

    def check_overview():
        assert texts(browser, ".heat .total td") == ["✓ 2/2"]
        assert texts(browser, ".heat tbody td") == ["✓ 2/2"] * 3
        assert text(browser, ".headline").endswith(sentence)
        assert texts(browser, ".shipped a") == [f"linux py3.{n} release/2.14" for n in (12, 13)]

    def check_family():
        assert "retry" not in text(browser).lower()
        assert text(browser, ".marks") == "✓ 2 passed"

    await look(world, browser, f"{CHANNEL}/families/gfx1151", check_family)
    await look(world, browser, "/", check_overview)
    status = json.loads((await get(world, "/status.json"))[1])
    night = status["repositories"]["acme/wheels"]["channels"]["fanout"]["latest_night"]
    assert (night["date"], night["cells"], night["shipped"]) == (today(world), 2, 2)
    [issue] = world.repo.issues.values()
    assert sentence in issue.body


async def test_a_failure_beside_a_release_of_the_same_night_is_still_named(idle_world, browser):
    world, (one, two) = await start_at_dawn(idle_world, BY_CELL), ("3.12", "3.13")
    await play(world, {(one, "release/2.14"): [], (two, "release/2.14"): ["gfx1151"]})
    await world.skip(3600)
    await play(world, {(one, "release/2.14"): ["gfx94X"], (two, "release/2.14"): []})

    def check_overview():
        assert text(browser, ".headline").endswith("blocks 1. Worst: gfx94X, in 1 cell.")

    def check_family():
        [fault] = texts(browser, ".blockers li")
        assert fault.startswith("1 cell")
        assert f"The test of {text(browser, 'h1')} failed" in fault

    for family in ("gfx94X", "gfx1151"):
        await look(world, browser, f"{CHANNEL}/families/{family}", check_family)
    await look(world, browser, "/", check_overview)


async def test_a_run_that_a_later_night_replaced_is_not_offered_for_a_retry(idle_world, browser):
    world, cell = await start_at_dawn(idle_world, BY_CELL), ("3.12", "release/2.14")
    first = await play(world, {cell: ["gfx1151"]})
    await world.skip(DAY)
    second = await play(world, {cell: ["gfx1151"]})

    def check_family():
        assert texts(browser, ".retry code") == [f"/wheelgate retry run={second.id}"]
        assert "retry" not in text(browser, ".blockers")

    def check_run():
        assert "retry" not in text(browser).lower()
        assert f"run {second.id}" in text(browser, ".notice")

    await look(world, browser, f"{CHANNEL}/families/gfx1151", check_family)
    await look(world, browser, f"{HOME}/runs/{first.id}", check_run)


async def test_a_pull_requests_run_links_to_no_empty_family_page(idle_world, browser):
    world = await started(idle_world, PRESUBMIT)
    pull = await open_pull(world)
    await pull.finish()

    def check():
        assert "gfx1151" in text(browser, ".grid")
        assert find(browser, "main a[href*='/families/']") == []

    await look(world, browser, f"{HOME}/runs/{pull.runs[0].id}", check)


async def test_a_run_says_what_it_released_and_no_table_hides_a_row(idle_world, browser):
    policy = changed('refs = ["release/2.14"]', f"refs = {json.dumps(MANY_REFS)}", BY_CELL)
    world = await start_at_dawn(idle_world, policy)
    cells = {(python, ref): ["gfx1151"] for python in ("3.12", "3.13") for ref in MANY_REFS}
    run = await play(world, cells | {("3.12", ref): [] for ref in MANY_REFS[-2:]})

    def check_tables():
        assert len(find(browser, "tbody tr")) == 28
        assert browser.execute_script(_CLIPPED) == []

    def check_run():
        check_tables()
        assert text(browser, ".marks").startswith("✓ 2 cells released")

    await look(world, browser, f"{HOME}/runs/{run.id}", check_run)
    await look(world, browser, f"{CHANNEL}/families/gfx1151", check_tables)


@pytest.mark.parametrize("path", ["/", f"{CHANNEL}/families/gfx1151"])
async def test_a_table_of_nights_shows_whole_columns_up_to_the_latest(world, browser, path):
    await load_nights(world)

    def check():
        assert browser.execute_script(_CLIPPED) == []
        days = [int(head.split()[-1]) for head in texts(browser, ".heat thead a")]
        assert days == list(range(days[0], 21))
        assert len(days) == 14 or any("Earlier" in link for link in texts(browser, ".nights a"))

    await look(world, browser, path, check)


async def test_links_to_github_open_a_page_of_the_sandbox(idle_world, browser):
    world = await idle_world.start(BY_CELL)
    run = await play(world, {("3.12", "release/2.14"): ["gfx1151"]})

    def check():
        for link in ("Open it on GitHub", "Open the job"):
            follow(browser, link)
            assert browser.execute_script("return document.contentType") == "text/html"
            assert find(browser, "h1")
            browser.back()

    await look(world, browser, f"{HOME}/runs/{run.id}", check)
