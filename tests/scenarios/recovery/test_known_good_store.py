"""Known-good indexes on S3, after damage, an outage or a lost database."""

import pytest

from bot.index.pages import Pages
from bot.index.staging import write_page
from bot.known_good.audit import audit
from bot.known_good.newest import newest_offers
from bot.store.s3 import S3Store
from bot.work.keys import KnownGoodKey
from bot.work.queue import Wake
from tests.support.known_good import site, with_known_good
from tests.support.policies import changed
from tests.support.pulls import open_issue
from tests.support.recovery import REPOSITORY, Outage, restart

DAY = 86400


def on_s3(bucket):
    policy = with_known_good().replace("s3://wheels/", bucket.store)
    return policy.replace("https://wheels.example.com/", bucket.url)


async def two_nights(world, bucket, policy=None):
    """Two runs that passed on gfx1151 alone."""
    world.configure(store=bucket.store)
    world.push_policy(policy or on_s3(bucket))
    await world.start_server()
    runs = []
    for _ in range(2):
        runs.append(await world.new_ref())
        await runs[-1].finish(["gfx94X"])
    assert offered(world) == [run.torch_version for run in runs]
    return runs


def links(world, folder="gfx1151/torch/"):
    return Pages(site(world).store).links(folder)


def offered(world):
    return [str(link.version) for link in links(world)]


async def discard(world, run, how="cli"):
    if how == "comment":
        world.repo.add_collaborator("boss", "maintain")
        await open_issue(world).say(f"/wheelgate discard {run.run.id} Wrong results.", "boss")
    else:
        status, said = await world.wheelgate("discard", run.run.id, "--reason=Wrong results.")
        assert status == 0, said
    await world.settle()


async def test_a_discard_during_a_store_outage_takes_effect_and_survives_a_database_loss(
    idle_world, bucket, monkeypatch
):
    world, outage = idle_world, Outage(monkeypatch)
    kept, bad = await two_nights(world, bucket)
    outage.is_on = True
    await discard(world, bad, "comment")

    assert offered(world) == [kept.torch_version]
    offers = await newest_offers(world.db, REPOSITORY, "nightly")
    assert [offer.run_id for offer in offers] == [kept.run.id]

    outage.end()
    await world.skip(3600)
    await restart(world, restored=False)
    bad.cell.job("gfx94X").rerun()
    await bad.finish()
    await world.skip(301)

    assert (offered(world), links(world, "gfx94X/torch/")) == ([kept.torch_version], [])
    assert not links(world, "gfx94X/")
    assert await world.db.promotions.count(state="released") == 0
    assert audit(site(world)) == []


@pytest.mark.parametrize("how", ["cli", "comment"])
async def test_a_run_known_only_to_the_known_good_index_can_be_discarded(idle_world, bucket, how):
    world = idle_world
    kept, bad = await two_nights(world, bucket)
    await world.skip(5 * DAY)
    await restart(world, restored=False)
    assert await world.db.builds.count(run_id=bad.run.id) == 0

    await discard(world, bad, how)

    assert (offered(world), audit(site(world))) == ([kept.torch_version], [])
    status, said = await world.wheelgate("discard", 4711, "--reason=A slip.")
    assert (status != 0, "follows no run 4711" in said) == (True, True)


async def test_links_follow_a_corrected_staging_url(idle_world, bucket):
    world, right = idle_world, on_s3(bucket)
    wrong = changed(f"{bucket.url}staging/", f"{bucket.url}stagign/", right)
    await two_nights(world, bucket, wrong)
    await world.stop()
    world.push_policy(right)

    assert {each.code for each in audit(site(world))} == {"wrong_link"}

    await world.start_server()
    await world.skip(301)

    assert [link.href.startswith(f"{bucket.url}staging/") for link in links(world)] == [True] * 2
    assert audit(site(world)) == []


@pytest.mark.parametrize("damage", ["old mark", "no root page", "no twin", "stray page"])
async def test_audit_reports_a_damaged_page_and_each_sweep_repairs_it(idle_world, bucket, damage):
    world = idle_world
    await two_nights(world, bucket)
    store, whole = site(world).store, (links(world), links(world, "gfx1151/"))
    for _ in range(2):
        await world.skip(301)
    for _ in range(2):
        if damage == "old mark":
            write_page(store, "gfx1151/torch/", [link.with_yank("Old.") for link in whole[0]])
        elif damage == "no root page":
            store.delete(store.page_keys("gfx1151/"))
        elif damage == "no twin":
            store.delete(["gfx1151/torch/"])
        else:
            write_page(store, "gfx1151/other/", whole[0])
        assert audit(site(world)) != []

        await world.skip(301)

        assert (links(world), links(world, "gfx1151/"), audit(site(world))) == (*whole, [])
        assert links(world, "gfx1151/other/") == []


async def test_an_idle_sweep_reads_no_record_or_page(idle_world, bucket, monkeypatch):
    world, read, keys = idle_world, S3Store.read, []
    await two_nights(world, bucket)
    await world.skip(301)
    monkeypatch.setattr(S3Store, "read", lambda s, key: keys.append(s.url + key) or read(s, key))

    await world.context.wake(Wake(KnownGoodKey(REPOSITORY, "nightly")))
    await world.settle()

    assert [key for key in keys if "/good/" in key] == []
    assert [key for key in keys if "/nightly/_wheelgate/" in key], "the sweep has run"
