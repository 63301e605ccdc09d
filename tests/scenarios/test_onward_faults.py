"""Onward channels when a store, a run or the database fails, or a receipt is not what it seems."""

from dataclasses import replace
from functools import partial

import pytest

from bot.errors import Refused
from bot.index.audit import audit
from bot.index.ledger import encode, receipt_key
from bot.releases import holds
from bot.releases.yanks import yank_in_store
from bot.sandbox.wheels import build_wheels, make_wheel
from bot.store.urls import open_store
from tests.support.generator import generate_pages
from tests.support.onward import STABLE, WITH_SUITE, for_stable, go_on, hashes, nightly, suite_story
from tests.support.policies import adding, changed
from tests.support.recovery import REPOSITORY, Outage, decision, hold, restart, yank

pytestmark = pytest.mark.slow


def stable(world):
    return world.policy.channels["stable"].destination


def with_one_torchaudio(cell, dist):
    own = {"platform": "linux", "python": cell.python, "version": cell.version}
    build_wheels(dist, **own, devices=["gfx942", "gfx1151", "gfx906"], packages=["torch"])
    make_wheel(dist, "torchaudio", "1.0")


async def test_a_file_that_was_yanked_with_an_earlier_release_goes_no_further(idle_world):
    world = await idle_world.start(STABLE)

    async def release_with_same_torchaudio(ref):
        run = await world.new_ref(ref)
        run.cell.stage = partial(run.cell.stage_from, partial(with_one_torchaudio, run.cell))
        await run.finish()
        return world.receipts()[-1]

    first = await release_with_same_torchaudio("release/2.14")
    await yank(world, first.id)
    await hold(world, on=False)
    second = await release_with_same_torchaudio("release/2.15")

    refused = await go_on(world, second)
    assert (refused.state, world.released("stable")) == ("refused", [])
    assert refused.details[0].startswith("torchaudio-1.0")

    await yank(world, second.id, on=False)
    assert (await go_on(world, second)).state == "released"


async def test_a_receipt_that_was_changed_in_the_store_does_not_go_onward(idle_world):
    world = await idle_world.start(changed('families = ["gfx94X", "gfx1151"]', "", STABLE))
    first = await nightly(world)
    [cell], store = first.cells, open_store(world.policy.channels["nightly"].release)
    cell = cell.replace(targets=tuple(each.replace(outcome="passed") for each in cell.targets))

    def rewrite(**changes):
        store.put(receipt_key(first.id), encode(first.replace(cells=(cell.replace(**changes),))))

    file = cell.files[0]
    for changes in (
        {"targets": ()},
        {"files": (file.replace(name="../out.whl"),)},
        {"files": (file.replace(name=cell.files[1].name),)},
        {"files": (file.replace(sha256="none"),)},
    ):
        rewrite(**changes)
        with pytest.raises(Refused, match="cannot go to stable"):
            await go_on(world, first)
    rewrite()

    assert "has changed in the store" in (await go_on(world, first)).details[0]
    assert world.released("stable") == []


async def test_with_per_family_indexes_only_the_channels_families_go_onward(idle_world):
    policy = changed('"Build |', '"Build {family} |', STABLE)
    for name in ("nightly", "stable"):
        policy = changed(f'/{name}/"', f'/{name}/{{family}}/"', policy)
    policy += '[channels.lts]\nfrom = "stable"\nfamilies = ["gfx94X"]\nrelease = "s3://wheels/lts/"'
    world = await idle_world.start(policy)
    run = await world.new_ref()
    run.cells = [replace(run.cell, families=[each]) for each in run.cell.families]
    await run.finish()
    [first] = world.receipts()

    second = (await go_on(world, first)).receipt
    third = (await go_on(world, second, "lts")).receipt

    assert {p.parent.name for p in (world.stores / "stable").rglob("*.whl")} == {
        "gfx94X",
        "gfx1151",
    }
    assert [each.family for each in second.cells[0].targets] == ["gfx94X", "gfx1151"]
    assert hashes(third) == {f.name: f.sha256 for f in first.files if "/gfx94X/" in f.url}
    await yank(world, first.id)
    assert await world.db.promotions.count(is_yanked=True) == 3
    assert audit(stable(world), deep=True) == []


@pytest.mark.parametrize("mended", ["run deleted", "policy changed"])
async def test_a_suite_that_lacks_a_shard_blocks_until_a_new_one_passes(idle_world, mended):
    world = await idle_world.start(WITH_SUITE)
    first = await nightly(world)
    await go_on(world, first)
    suite = await suite_story(world)
    suite.cell.test("gfx94X", leg=suite.cell.terms.legs("gfx94X")[0])
    suite.run.finish()
    await world.settle()
    assert "shard=2" in (await go_on(world, first)).details[1]

    if mended == "run deleted":
        world.repo.runs.remove(suite.run)
    else:
        await world.change_policy(changed("shard = [1, 2]", "shard = [1]", WITH_SUITE))
    assert (await go_on(world, first)).state == "testing"
    again = await suite_story(world)
    await again.finish()

    assert world.receipts("stable")[0].suite.run_id == again.run.id != suite.run.id


async def test_an_onward_promotion_completes_despite_a_store_failure_at_each_stage(
    idle_world, monkeypatch
):
    outage, world = Outage(monkeypatch, "stable"), await idle_world.start(STABLE)
    first = await nightly(world)
    outage.after(1)
    await go_on(world, first)

    for last in (".whl", "torch/index.html", "receipts/"):
        assert (outage.is_on, await world.db.promotions.count(state="released")) == (True, 1)
        outage.end()
        outage.after(last)
        await world.skip(600)
    outage.end()
    await world.skip(600)

    promotion = await world.db.promotions.first(channel="stable", state="released")
    assert hashes(promotion.receipt) == for_stable(first)
    assert audit(stable(world), deep=True) == []


async def test_a_yank_spreads_to_an_interrupted_onward_promotion(idle_world, monkeypatch):
    outage, world = Outage(monkeypatch, "stable"), await idle_world.start(STABLE)
    first = await nightly(world)
    outage.after("torch/index.html")
    await go_on(world, first)

    assert "the server yanks it there later" in (await yank(world, first.id)).notes[-1]
    outage.end()
    await restart(world, restored=False)
    await world.skip(301)

    assert (await world.db.promotions.first(channel="stable")).state == "yanked"
    assert "data-yanked" in (world.stores / "stable/torch/index.html").read_text()
    assert world.receipts("stable") == []


@pytest.mark.parametrize("by", ["repeating it", "the server"])
async def test_a_yank_interrupted_before_the_onward_pages_is_finished_later(
    idle_world, monkeypatch, by
):
    outage, world = Outage(monkeypatch, "stable"), await idle_world.start(STABLE)
    first = await nightly(world)
    await go_on(world, first)
    await world.stop()
    page, why = world.stores / "stable/torch/index.html", decision(world)
    outage.after("yanks.json")
    yank_in_store(world.policy.destinations, first.id, why, yanked=True)
    outage.end()
    assert "data-yanked" not in page.read_text()

    if by == "the server":
        await world.start_server()
        await world.skip(301)
    else:
        yank_in_store(world.policy.destinations, first.id, why, yanked=True)

    assert "data-yanked" in page.read_text()
    assert audit(stable(world)) == []


async def test_a_yank_hides_the_files_of_an_onward_channel_with_generated_pages(idle_world):
    world = await idle_world.start(changed('layout = "flat"', "pages = false", STABLE))
    first = await nightly(world)
    await go_on(world, first)
    generate_pages(world.stores / "stable")
    await world.skip(16)
    assert world.receipts("stable")

    await yank(world, first.id)

    assert (world.released("stable"), bool(world.released())) == ([], True)


async def test_a_discard_and_a_hold_in_the_source_channel_survive_a_database_loss(idle_world):
    world = await idle_world.start(adding("channels.stable", "soak_hours = 1", STABLE))
    first, second = await nightly(world), await nightly(world, "release/2.15")
    await hold(world)
    await world.skip(3700)
    await holds.discard(world.context, REPOSITORY, first.run_id, decision(world))

    await restart(world, restored=False)
    for _ in range(2):
        await world.skip(301)

    found = await world.db.promotions.find(channel="stable")
    assert {each.source_id: each.state for each in found} == {second.id: "held"}
    await hold(world, on=False)
    assert [each.run_id for each in world.receipts("stable")] == [second.run_id]
