"""A release belongs to its store, whatever its channel is called."""

import re

import pytest

from bot.errors import BadInput, Refused
from bot.index.download import download
from bot.index.readers import open_reader
from bot.policy.load import DEFAULT_PATH
from bot.releases.holds import hold_of
from tests.scenarios.test_retention import DAY, keeping
from tests.support.freezing import PUBLISH, on_minio, uploads_to_pypi, wheels
from tests.support.onward import STABLE, go_on, nightly
from tests.support.policies import POLICY, adding, changed
from tests.support.recovery import ONE_STORE, REPOSITORY, hold, restart, shown, yank

SOAKING = adding("channels.stable", "soak_hours = 1", STABLE) + PUBLISH
FANOUT = POLICY[POLICY.index("[channels.fanout]") :]
REUSED = changed("channels.fanout", "channels.nightly", FANOUT)
SHARING = changed("/fanout/", "/nightly/", FANOUT)
databases = pytest.mark.parametrize("database", ["kept", "lost"])


async def rename(world, policy, old, new, database="kept"):
    renamed = policy.replace(f"channels.{old}", f"channels.{new}")
    await world.change_policy(renamed.replace(f'from = "{old}"', f'from = "{new}"'))
    if database == "lost":
        await restart(world, restored=False)
    await world.skip(301)


@databases
@pytest.mark.parametrize("yanked", [False, True])
async def test_a_renamed_channel_does_not_promote_a_release_a_second_time(
    idle_world, bucket, database, yanked
):
    world = await on_minio(idle_world, bucket).start(SOAKING)
    first = await nightly(world)
    await world.skip(3601)
    [taken] = world.receipts("stable")
    if yanked:
        await yank(world, taken.id)
        await hold(world, on=False, channel="stable")

    await rename(world, SOAKING, "stable", "prod", database)
    await go_on(world, first, "prod")
    await world.skip(3601)

    assert [each.id for each in world.receipts("prod")] == uploads_to_pypi(world) == [taken.id]
    assert [each.id for each in await world.db.promotions.find(channel="prod")] == [taken.id]


@databases
async def test_soaking_and_retention_continue_after_a_channel_rename(idle_world, bucket, database):
    world = await on_minio(idle_world, bucket).start(keeping(SOAKING))
    old, newer = await nightly(world), await nightly(world)

    await rename(world, keeping(SOAKING), "nightly", "dev", database)
    await world.skip(3601)
    assert uploads_to_pypi(world) == [f"{newer.id}-stable"]
    await world.skip(31 * DAY)

    assert (await shown(world, "dev"))["retention"]["releases"] == [old.id]
    assert wheels(world, "dev") == sorted(file.name for file in newer.files)


async def test_held_and_running_builds_ship_under_the_channels_new_name(idle_world, bucket):
    world = await on_minio(idle_world, bucket).start(POLICY)
    await hold(world)
    held, running = await world.new_ref(), await world.new_ref("release/2.15")
    await held.finish()

    await rename(world, POLICY, "nightly", "dev")
    await running.finish()
    assert wheels(world, "dev") == []
    await hold(world, on=False, channel="dev")

    shipped = {(each.run_id, each.channel) for each in world.receipts("dev")}
    assert shipped == {(held.run.id, "dev"), (running.run.id, "dev")}


async def test_a_yanked_commit_rebuilt_after_a_channel_rename_needs_a_maintainer(
    idle_world, bucket
):
    daily = adding("channels.nightly", 'schedule = "0 3 * * *"').replace(
        '"ref"]', '"ref", "schedule"]'
    )
    world = await on_minio(idle_world, bucket).start(daily)
    first = await nightly(world)
    await yank(world, first.id)
    await hold(world, on=False)

    await rename(world, daily, "nightly", "dev")
    await world.skip(DAY)
    again = await world.story(world.repo.runs[-1])
    await again.finish()

    assert [each.id for each in world.receipts("dev")] == [first.id]
    assert f"repeats the build of {first.id}" in again.summary.replace("\\", "")


@databases
async def test_retention_leaves_the_releases_of_a_channel_that_was_dropped(
    idle_world, bucket, database
):
    world = await on_minio(idle_world, bucket).start(keeping(ONE_STORE))
    old = await nightly(world)
    for _ in range(2):
        await (await world.fan_out()).finish()
    await nightly(world)

    await world.change_policy(keeping(ONE_STORE).partition("[channels.fanout]")[0])
    if database == "lost":
        await restart(world, restored=False)
    await world.skip(301)
    await world.skip(31 * DAY)

    assert (await shown(world))["retention"]["releases"] == [old.id]


async def two_releases(world):
    """Of the channel `fanout`, which has no `release_days`. Returns their wheels."""
    for _ in range(2):
        await (await world.fan_out()).finish()
    return set(wheels(world, "fanout"))


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["nothing", "the database", "the database and the old policy"])
async def test_a_channel_that_moves_into_a_dropped_ones_store_removes_none_of_its_releases(
    idle_world, bucket, lost
):
    world = await on_minio(idle_world, bucket).start(keeping())
    kept = await two_releases(world)

    merged = keeping().partition("[channels.fanout]")[0].replace("/nightly/", "/fanout/")
    await world.change_policy(merged)
    if "policy" in lost:
        for commit in world.repo.commits.values():
            if commit is not world.repo.head("main"):
                commit.files.pop(DEFAULT_PATH, None)
    if "database" in lost:
        await restart(world, restored=False)
        await world.skip(301)
    await nightly(world)
    await world.skip(31 * DAY)

    assert kept < set(wheels(world))


@pytest.mark.slow
async def test_a_channel_that_joined_a_store_removes_none_of_the_releases_before_it(
    idle_world, bucket
):
    without_fanout, *fanout = keeping(ONE_STORE).partition("[channels.fanout]")
    alone = "".join([without_fanout.partition("[channels.nightly]")[0], *fanout])
    world = await on_minio(idle_world, bucket).start(alone)
    kept = await two_releases(world)
    await world.change_policy(keeping(ONE_STORE))
    await world.skip(301)
    await nightly(world)

    await world.change_policy(without_fanout)
    await world.stop()
    await world.start_server()
    await world.skip(301)
    await world.skip(31 * DAY)

    assert kept < set(wheels(world))


@pytest.mark.slow
async def test_holds_and_yanks_stay_with_the_store_when_a_channels_old_name_is_reused(
    idle_world, bucket
):
    world = await on_minio(idle_world, bucket).start(POLICY)
    first = await nightly(world)
    await hold(world)
    await (await world.new_ref("release/2.15")).finish()

    reused = POLICY.replace("channels.nightly", "channels.dev")
    await world.change_policy(reused.replace("channels.fanout", "channels.nightly"))
    await world.skip(301)
    await world.skip(301)
    assert [each.id for each in world.receipts("dev")] == [first.id]

    await hold(world, on=False, channel="dev")
    assert await world.db.promotions.count(channel="dev", state="released") == 2
    await yank(world, first.id)
    assert await hold_of(world.db, REPOSITORY, "dev")


async def renamed_after_a_release(world, old, new):
    """Release a nightly to stable, then rename a channel. Returns the nightly's receipt."""
    await world.start(STABLE)
    await go_on(world, first := await nightly(world))
    await rename(world, STABLE, old, new)
    return first


@pytest.mark.parametrize("name", ["prod", "stable"])
async def test_a_run_is_yanked_by_its_channels_new_or_former_name(idle_world, name):
    first = await renamed_after_a_release(world := idle_world, "stable", "prod")
    with pytest.raises(BadInput, match="There is no receipt"):
        await yank(world, f"{first.run_id}-fanout")

    done = await yank(world, f"{first.run_id}-{name}")

    assert [(each.id, each.channel) for each in done.receipts] == [(f"{first.id}-stable", "prod")]
    yanked = await world.db.promotions.find(is_yanked=True)
    assert [each.id for each in yanked] == [f"{first.id}-stable"]
    assert await hold_of(world.db, REPOSITORY, "prod")
    await yank(world, f"{first.run_id}-{name}", on=False)
    assert not await world.db.promotions.count(is_yanked=True)


@pytest.mark.slow
async def test_a_yank_with_no_server_holds_a_renamed_channel_and_those_after_it(idle_world):
    first = await renamed_after_a_release(world := idle_world, "nightly", "dev")
    await (await world.new_ref("release/2.15")).finish()
    other = await go_on(world, newer := world.receipts("dev")[-1])
    await world.stop()
    renamed = STABLE.replace("channels.nightly", "channels.dev").replace('"nightly"', '"dev"')
    (file := world.root / "policy.toml").write_text(world.localise(renamed))

    _, said = await world.wheelgate("yank", f"{first.run_id}-dev", "--reason=No.", "--policy", file)

    assert f"{first.id} is yanked, and channel dev is on hold." in said
    stores = {other.id: other.store, newer.id: world.policy.channels["dev"].destination.store}
    for receipt_id, store in stores.items():
        with pytest.raises(Refused, match="Channel dev is on hold"):
            download(open_reader(store), receipt_id, world.root / "fetched")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "held"),
    [
        ("", REUSED, {"dev"}),
        ("", SHARING, {"dev", "fanout"}),
        (SHARING, "", {"dev", "fanout"}),
        ("", changed("/fanout/", "/nightly/{platform}/", REUSED), {"dev", "nightly"}),
        ("", re.sub(r"(?m)^(staging|release).*\n", "", REUSED), {"dev"}),
    ],
    ids=["name reused", "store shared", "shared, listed first", "folder shared", "no store"],
)
async def test_a_yank_with_no_server_tells_a_renamed_channel_from_another(
    idle_world, before, after, held
):
    world = await idle_world.start(STABLE)
    first = await nightly(world)
    renamed = STABLE.replace("channels.nightly", "channels.dev").replace('"nightly"', '"dev"')
    renamed = changed("[channels.dev]", f"{before}[channels.dev]", changed(FANOUT, after, renamed))
    await world.change_policy(renamed)
    await world.skip(301)
    await (await world.new_ref("release/2.15")).finish()
    other = await go_on(world, newer := world.receipts("dev")[-1])
    await world.stop()
    (file := world.root / "policy.toml").write_text(world.localise(renamed))

    _, said = await world.wheelgate("yank", first.id, "--reason=No.", "--policy", file)

    stores = {other.id: other.store, newer.id: world.policy.channels["dev"].destination.store}
    for receipt_id, store in stores.items():
        with pytest.raises(Refused, match="is on hold"):
            download(open_reader(store), receipt_id, world.root / receipt_id)
    assert set(re.findall(r"hannel (\w+) is on hold", said)) == held
