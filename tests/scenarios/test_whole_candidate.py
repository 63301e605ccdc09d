"""The full suite, on one Python and platform, lets a whole release candidate go on."""

import pytest

from bot.errors import Refused
from tests.support.candidates import (
    KNOWN,
    RC1,
    VERIFIED,
    candidate,
    cells_in,
    play_suite,
    suites,
    take,
)
from tests.support.policies import changed
from tests.support.recovery import hold, yank
from tests.web.visits import get

pytestmark = [pytest.mark.scenario, pytest.mark.slow]
LINUX = [("linux", "3.10"), ("linux", "3.12")]
WINDOWS = [("windows", "3.10"), ("windows", "3.12")]


@pytest.mark.parametrize("scope", ["cell", "run"])
async def test_one_red_shard_holds_every_python_and_platform(idle_world, scope):
    world = await idle_world.start(changed('scope = "cell"', f'scope = "{scope}"', VERIFIED))
    windows, linux = await candidate(world, "windows"), await candidate(world, "linux")
    await take(world, windows, linux)
    [suite] = suites(world)
    assert (suite.inputs["python_version"], suite.inputs["torch_version"]) == ("3.12", RC1)

    await play_suite(world, suite, failing=[("distributed", 2)])
    assert world.released("verified") == []

    check = next(x for x in reversed(world.repo.checks) if x.details_url == suite.html_url)
    check.press("Retry failed", "acme")
    await world.settle()
    await play_suite(world, suite)

    assert (cells_in(world, "verified"), suites(world)) == (LINUX + WINDOWS, [suite])
    for receipt in world.receipts("verified"):
        [tested] = receipt.suite.cells
        assert (tested.platform, tested.python, len(tested.targets[0].legs)) == (*LINUX[1], 11)
    index = world.policy.channels["verified"].release_url
    got = await world.pip(index, "torch[device-gfx1151]", platform="windows", python="3.10")
    assert got["torch"] == RC1


@pytest.mark.parametrize("other", [{"version": "2.14.0+rocm10.1.0rc2"}, {"commit": "d" * 40}])
async def test_a_suite_does_not_cover_a_candidate_of_another_version_or_commit(idle_world, other):
    world = await idle_world.start(VERIFIED)
    await take(world, await candidate(world, "linux"), await candidate(world, "windows", **other))

    await play_suite(world, *suites(world))

    assert cells_in(world, "verified") == LINUX
    waiting = await world.db.promotions.find(channel="verified", state="testing")
    assert ["waits for a release of Python 3.12" in x.details[0] for x in waiting] == [True] * 2


async def test_a_yanked_releases_suite_covers_no_other_platform_until_unyanked(idle_world):
    world = await idle_world.start(VERIFIED)
    await take(world, await candidate(world, "linux"))
    await play_suite(world, *suites(world))
    tested = next(x for x in world.receipts("verified") if x.cells[0].python == "3.12")
    await yank(world, tested.id)
    await hold(world, on=False, channel="verified")

    await take(world, await candidate(world, "windows"))
    assert cells_in(world, "verified") == LINUX

    await yank(world, tested.id, on=False)
    await world.skip(300)
    assert cells_in(world, "verified") == LINUX + WINDOWS


@pytest.mark.parametrize(("entry", "cells"), [(KNOWN, LINUX + WINDOWS), ("", LINUX)], ids=range(2))
async def test_a_suite_covers_other_platforms_only_while_its_known_failures_are_listed(
    idle_world, entry, cells
):
    world = await idle_world.start(VERIFIED + KNOWN)
    await take(world, await candidate(world, "linux"))
    await play_suite(world, *suites(world), known=["test_ops::test_known"])
    windows = await candidate(world, "windows")
    await world.change_policy(VERIFIED + entry)

    await take(world, windows)

    assert cells_in(world, "verified") == cells
    refused = await world.db.promotions.find(channel="verified", state="refused")
    assert ["test_known failed" in x.details[-1] for x in refused] == [True] * (4 - len(cells))


async def test_a_release_untested_on_the_suites_python_is_refused_despite_a_bypass(idle_world):
    world = await idle_world.start(changed('python = "3.12"', 'python = "3.10"', VERIFIED))
    await candidate(world, "linux")
    untested = next(x for x in world.receipts("prerelease") if x.cells[0].python == "3.10")

    with pytest.raises(Refused, match="released untested"):
        await take(world, untested)


async def test_the_install_page_shows_known_failures_of_a_suite_on_another_python(idle_world):
    world = await idle_world.start(VERIFIED + KNOWN)
    await take(world, await candidate(world, "linux"))
    await play_suite(world, *suites(world), known=["test_ops::test_known"])

    _, page = await get(world, "/install?gpu=gfx942&platform=linux&python=3.10")

    assert "test_ops::test_known" in page
