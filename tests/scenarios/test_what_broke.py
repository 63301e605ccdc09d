"""What broke, in the check, on the family's page and in the tracking issue."""

import html

import pytest

from bot.retries.outcomes import RunOutcomes
from handlers.cli.demo.rig import open_rig
from tests.support.policies import adding, changed
from tests.support.simulation import break_runner
from tests.support.world import World
from tests.web.visits import HOME, get

pytestmark = pytest.mark.slow

DAY = 86400
MARKUP = "<img src=x>test_conv"
PAGE = f"{HOME}/channels/nightly/families/gfx1151"


def policy(rocm):
    keys = f'tracking_issue = true\nvariables = {{ rocm = "{rocm}" }}\nretry = {{ on = [] }}'
    return changed('"{id}"', '"{id}"\nrocm = "{rocm}"', adding("channels.nightly", keys))


async def night(world, triton, failed=(), lost=False, ends=True):
    run = await world.new_ref()
    cell = run.cell
    cell.commit = run.run.inputs["torch_sha"]
    cell.job().start()
    cell.manifest = cell.stage().replace(sources={"acme/triton": triton * 40})
    cell.upload(cell.manifest)
    cell.job().finish("success")
    world.clock.advance(1)
    if lost:
        break_runner(cell.job("gfx1151"), "lost")
    elif failed:
        proof = cell.evidence("gfx1151", dict.fromkeys(failed, "Boom"))
        cell.test("gfx1151", "failure", evidence=proof)
    await (run.finish() if ends else world.settle())
    return run


def span(good, bad):
    return [f"Last good: [run {good.run.id}]", f"First bad: [run {bad.run.id}]({bad.run.html_url})"]


async def test_the_first_bad_build_is_shown_everywhere_until_the_target_passes(idle_world):
    world = await idle_world.start(policy("7.1"))
    [issue] = world.repo.issues.values()
    good = await night(world, "a")
    await world.change_policy(policy("7.2"))
    await night(world, "b", lost=True)
    bad = await night(world, "c", [MARKUP])
    await world.skip(40 * DAY)
    await world.db.prune()
    assert await world.db.records(RunOutcomes).count() == 0
    now = await night(world, "d", [MARKUP, "test_matmul"])
    await night(world, "e", lost=True)
    await world.skip(600)

    site = world.github.web_url
    links = [
        f"{site}/acme/pytorch/compare/{good.cell.commit}...{bad.cell.commit}",
        f"{site}/acme/wheels/compare/{good.run.head_sha}...{bad.run.head_sha}",
        f"{site}/acme/triton/compare/{'a' * 40}...{'c' * 40}",
    ]
    for text in (now.summary, issue.body):
        for part in (*span(good, bad), *links, "Variable `rocm`: `7.1` → `7.2`"):
            assert part in text
        assert f"first bad build: `{MARKUP}`.\n  - New since then: `test_matmul`." in text
    _, page = await get(world, PAGE)
    for link in (*links, good.run.html_url, bad.run.html_url):
        assert f'href="{link}"' in page
    assert (MARKUP in page, html.escape(MARKUP) in page) == (False, True)
    assert "<code>7.1</code> → <code>7.2</code>" in page
    assert "What broke" not in (await get(world, PAGE.replace("gfx1151", "gfx94X")))[1]

    await night(world, "f")
    await world.skip(600)
    assert "What broke" not in issue.body + (await get(world, PAGE))[1]


async def test_an_unfinished_run_can_be_the_first_bad_build_until_its_retry_passes(
    idle_world, postgres
):
    idle_world.environ["DATABASE_URL"] = postgres.new_database()
    world = await idle_world.start(policy("7.1"))
    good = await night(world, "a")
    first = await night(world, "b", ["test_conv"], ends=False)
    await world.skip(3 * 3600)
    second = await night(world, "c", ["test_conv"])
    assert all(part in second.summary for part in span(good, first))

    await first.finish()
    first.run.rerun_failed()
    await first.finish()
    await world.skip(600)

    assert all(part in second.summary for part in span(first, second))


async def test_pull_request_and_branch_runs_are_left_out_of_what_broke(idle_world):
    world = await idle_world.start(changed('"push", ', '"push", "pull_request", '))
    world.repo.push("trial")
    good = await world.fan_out()
    await good.finish()
    for how in ({"event": "pull_request", "branch": "trial"}, {"branch": "trial"}):
        other = await world.fan_out(**how)
        await other.finish(failing=["gfx1151"])
        assert [each.broke for each in (await other.build()).diagnoses] == [None, None]
    bad = await world.fan_out()
    await bad.finish(failing=["gfx1151"])

    assert all(part in bad.summary for part in span(good, bad))
    assert "The variables are unknown for both builds" in bad.summary
    assert [each.label for each in (await bad.build()).diagnoses] == ["new", "new"]


async def test_on_enterprise_server_links_lead_to_its_site_and_not_its_api(tmp_path):
    async with open_rig(tmp_path, prefix="/api/v3") as rig:
        world = await World(rig).start(policy("7.1"))
        await night(world, "a")
        bad = await night(world, "b", ["test_conv"])

        assert f"({rig.github.web_url}/acme/triton/compare/{'a' * 40}...{'b' * 40})" in bad.summary
