"""A release with a known failure: who is told of it, and what stops once its entry is gone."""

from datetime import UTC, datetime, timedelta
from html import escape

import aiohttp
import pytest

from tests.support.known_good import versions, with_known_good
from tests.support.onward import STABLE, WITH_SUITE, go_on, nightly, suite_story
from tests.support.policies import POLICY
from tests.support.recovery import hold, restart, states

ISSUE, TEST = "https://example.com/issues/1?a&b", "t::known[<b>]"


def listing(policy, days=1):
    until = datetime.now(UTC).date() + timedelta(days=days)
    return f'{policy}\n[[known_failure]]\ntests = ["t::known*"]\nissue = "{ISSUE}"\nuntil = {until}'


def pass_with_a_known_failure(cell, family="gfx1151", leg=()):
    evidence = cell.evidence(family, leg=leg)
    reports = tuple(each.replace(failed=1, known=(TEST,)) for each in evidence.reports)
    cell.test(family, leg=leg, evidence=evidence.replace(reports=reports))


async def night(world):
    run = await world.new_ref()
    run.cell.build()
    pass_with_a_known_failure(run.cell)
    await run.finish()
    return run


@pytest.mark.slow
async def test_a_known_failure_is_shown_in_the_check_receipt_why_and_install_page(idle_world):
    world = await idle_world.start(listing(with_known_good()))
    run = await night(world)

    [receipt] = world.receipts()
    [known] = receipt.cells[0].targets[1].known_failures
    issue = world.policy.known_failure[0].issue  # The sandbox gives each URL its own host.
    assert (known.issue, known.tests) == (issue, (TEST,))
    assert f"]({issue}): `{TEST}`" in run.summary
    _, said = await world.wheelgate("why", receipt.files[-1].name)
    assert f"see {issue}\n* {TEST}" in said
    pages = {"install?gpu=gfx1151": 1, "install?gpu=gfx942": 0}
    for path, times in (pages | {f"r/acme/wheels/receipts/{receipt.id}": 1}).items():
        async with aiohttp.request("GET", f"{world.server.url}/{path}") as page:
            html = await page.text()
        assert html.count("<code>t::known[&lt;b&gt;]</code>") == times
        assert html.count(f'href="{escape(issue)}"') == times


@pytest.mark.parametrize("change", ["ends", "is removed"])
async def test_a_held_build_is_refused_once_its_known_failure_expires_or_is_removed(
    idle_world, change
):
    world = await idle_world.start(listing(POLICY))
    await hold(world)
    run = await night(world)

    await (world.skip(2 * 86400) if change == "ends" else world.change_policy(POLICY))
    await hold(world, on=False)

    assert (await states(world), world.released()) == (["refused"], [])
    assert "known failure" in run.summary


async def test_an_entry_that_was_added_after_the_run_began_does_not_count(world):
    run = await world.new_ref()
    await world.change_policy(listing(POLICY))
    run.cell.build()
    pass_with_a_known_failure(run.cell)
    await run.finish()

    assert (run.check.conclusion, world.released()) == ("failure", [])


@pytest.mark.parametrize(("days", "state"), [(0, "released"), (2, "refused")])
async def test_a_release_goes_onward_only_until_its_known_failure_expires(idle_world, days, state):
    world = await idle_world.start(listing(STABLE))
    await night(world)
    await world.skip(days * 86400)

    await go_on(world, world.receipts()[0])

    assert sorted(await states(world)) == sorted(["released", state])


@pytest.mark.parametrize("days", [0, 2])
async def test_a_suite_with_an_expired_known_failure_promotes_nothing(idle_world, days):
    world = await idle_world.start(listing(WITH_SUITE))
    await go_on(world, await nightly(world))
    suite = await suite_story(world)
    await world.skip(days * 86400)

    pass_with_a_known_failure(suite.cell, "gfx94X", (("shard", "1"),))
    await suite.finish()

    assert bool(world.released("stable")) == (not days)


@pytest.mark.parametrize("days", [0, 2])
async def test_a_build_with_an_expired_known_failure_is_not_known_good(idle_world, days):
    world = await idle_world.start(listing(with_known_good()))
    run = await world.new_ref()
    run.cell.build()
    await world.skip(days * 86400)

    pass_with_a_known_failure(run.cell)
    await run.finish()

    assert bool(versions(world, "gfx1151")) == (not days)


@pytest.mark.slow
async def test_the_install_page_still_lists_a_known_failure_after_a_database_loss(idle_world):
    world = await idle_world.start(listing(with_known_good()))
    run = await world.new_ref()
    run.cell.build()
    pass_with_a_known_failure(run.cell)
    await run.finish(failing=["gfx94X"])
    await world.skip(5 * 86400)

    await restart(world, restored=False)
    await world.skip(600)

    assert await world.db.builds.count(run_id=run.run.id) == 0
    async with aiohttp.request("GET", f"{world.server.url}/install?gpu=gfx1151") as page:
        assert "t::known[&lt;b&gt;]" in await page.text()
