"""A replica that resumes after a freeze respects what other replicas decided meanwhile."""

from functools import partial

import pytest

from bot.index.audit import audit
from bot.index.records import publication_of
from bot.releases.onward.queueing import promote_onward
from bot.work.keys import ReleaseKey
from bot.work.queue import Wake
from tests.scenarios.test_retention import DAY, keeping, with_kernels
from tests.support.freezing import PUBLISH, Freezer, on_minio, uploads_to_pypi, wheels
from tests.support.onward import STABLE, nightly
from tests.support.policies import adding
from tests.support.receivers import receiving
from tests.support.recovery import REPOSITORY, decision, hold, yank

KERNELS = "amd_torch_device_kernels-1-py3-none-any.whl"


@pytest.fixture
def freezer(monkeypatch):
    freezer = Freezer(monkeypatch)
    yield freezer
    freezer._woken.set()


def findings(world, channel="nightly"):
    return [each.message for each in audit(world.policy.channels[channel].destination, deep=True)]


async def frozen_amid_a_removal(world, freezer, write):
    """Two releases, with versions 1 and 2 of the kernels."""
    runs = []
    for version in ("1", "2"):
        runs.append(run := await world.new_ref())
        run.cell.stage = partial(with_kernels, run.cell, version)
        await run.finish()
    freezer.before(write, world.policy.channels["nightly"].release)
    await world.skip(31 * DAY)
    assert freezer.is_frozen
    return runs[0], world.receipts()[-1]


async def frozen_amid_going_on(world, freezer, write):
    first = await nightly(world)
    freezer.before(write, world.policy.channels["stable"].release)
    await promote_onward(world.context, REPOSITORY, first.id, "stable", decision(world))
    await world.settle()
    assert freezer.is_frozen
    return first, partial(world.db.promotions.get, f"{first.id}-stable")


@pytest.mark.parametrize("write", [1, 2, "receipts/", "index.html", "delete"])
async def test_a_stale_replica_keeps_a_file_that_a_later_release_pins(
    idle_world, bucket, freezer, write
):
    world = await on_minio(idle_world, bucket).start(keeping())
    await frozen_amid_a_removal(world, freezer, write)

    late = await world.new_ref("release/2.15")
    late.cell.requires = ["amd-torch-device-kernels==1"]
    await late.finish()
    await freezer.wake()
    await world.skip(3601)

    released = late.run.id in [each.run_id for each in world.receipts()]
    assert released == (KERNELS in wheels(world))
    assert released == (write in (1, 2)), "a removal begins with its second write"
    assert findings(world) == []
    if released:
        assert await world.pip_install("torch[device-gfx1151]") == late.torch_version


@pytest.mark.parametrize("write", [1, 2])
@pytest.mark.parametrize("command", ["yank", "hold"])
async def test_a_yank_or_hold_stops_a_removal_that_was_planned_before_it(
    idle_world, bucket, freezer, write, command
):
    world = await on_minio(idle_world, bucket).start(keeping())
    old, newer = await frozen_amid_a_removal(world, freezer, write)

    await (yank(world, newer.id) if command == "yank" else hold(world))
    if command == "yank":
        await hold(world, on=False)
    await world.skip(301)
    await freezer.wake()
    await world.skip(3601)

    assert {file.name for file in old.cell.manifest.files} <= set(wheels(world))


@pytest.mark.parametrize("write", [1, 2, "drafts/", ".whl", "torch/index.html", "receipts/"])
async def test_a_stale_replica_does_not_promote_a_yanked_nightly(
    idle_world, bucket, freezer, write
):
    async with receiving() as receivers:
        receivers.add_to(on_minio(idle_world, bucket))
        world = await idle_world.start(STABLE + PUBLISH)
        first, promotion = await frozen_amid_going_on(world, freezer, write)

        await yank(world, first.id)
        await world.skip(301)
        ended = (await promotion()).state
        await freezer.wake()
        await hold(world, on=False)
        await world.skip(3601)

    stable = world.policy.channels["stable"].destination
    if write in (1, 2):
        assert ended == (await promotion()).state == "refused"
        assert (wheels(world, "stable"), publication_of(stable, f"{first.id}-stable")) == ([], None)
    else:
        assert (ended, (await promotion()).is_yanked) == ("yanked", True)
        with pytest.raises(Exception, match="No matching distribution"):
            await world.pip_install("torch", "stable")
    assert uploads_to_pypi(world) == []
    assert [x["channel"] for x in receivers.data("released")] == ["nightly"]


@pytest.mark.parametrize("write", [1, 2])
async def test_a_stale_replica_does_not_promote_past_a_hold(idle_world, bucket, freezer, write):
    world = await on_minio(idle_world, bucket).start(STABLE + PUBLISH)
    first, promotion = await frozen_amid_going_on(world, freezer, write)

    await hold(world)
    await world.skip(301)
    await freezer.wake()
    await world.skip(301)
    assert ((await promotion()).state, wheels(world, "stable")) == ("held", [])

    await hold(world, on=False)
    assert uploads_to_pypi(world) == [f"{first.id}-stable"]


@pytest.mark.parametrize("write", [2, 3, ".whl", "receipts/"])
async def test_a_promotion_that_another_replica_has_finished_happens_once(
    idle_world, bucket, freezer, write
):
    world = await on_minio(idle_world, bucket).start(STABLE + PUBLISH)
    first, promotion = await frozen_amid_going_on(world, freezer, write)

    await world.skip(301)
    assert (await promotion()).state == "released"
    await freezer.wake()
    await world.skip(301)

    assert uploads_to_pypi(world) == [f"{first.id}-stable"]
    assert await world.pip_install("torch[device-gfx1151]", "stable")
    assert findings(world, "stable") == []


@pytest.mark.slow
@pytest.mark.parametrize("write", [2, "drafts/"])
async def test_yanking_a_run_also_stops_a_promotion_that_a_frozen_replica_began(
    idle_world, bucket, freezer, write
):
    world = await on_minio(idle_world, bucket).start(adding("channels.fanout", 'scope = "cell"'))
    run = await world.fan_out()
    run.cells[0].play()
    await world.skip(600)
    freezer.before(write, world.policy.channels["fanout"].release)
    freezer.takes_over = False
    await run.finish()
    assert (freezer.is_frozen, len(world.receipts("fanout"))) == (True, 1)

    await yank(world, run.run.id)
    await freezer.wake()
    freezer.takes_over = True
    await world.skip(301)

    ends = {(each.state, each.is_yanked) for each in await world.db.promotions.find()}
    assert ends == {("released", True), ("held", False) if write == 2 else ("yanked", True)}


@pytest.mark.slow
@pytest.mark.parametrize("write", [2, "drafts/"])
async def test_a_stale_replica_does_not_revive_a_promotion_after_its_channel_changes_store(
    idle_world, bucket, freezer, write
):
    world = await on_minio(idle_world, bucket).start(STABLE + PUBLISH)
    _, promotion = await frozen_amid_going_on(world, freezer, write)

    await world.change_policy((STABLE + PUBLISH).replace("/stable/", "/prod/"))
    await world.context.wake(Wake(ReleaseKey((await promotion()).store)))
    await world.skip(301)
    ended = (await promotion()).state
    await freezer.wake()
    await world.skip(301)

    assert ended == (await promotion()).state == ("refused" if write == 2 else "yanked")
    assert uploads_to_pypi(world) == []
