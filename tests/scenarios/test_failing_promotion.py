"""One promotion of a store keeps failing, and the store's other work goes on."""

from functools import partial

import pytest

from bot.errors import Unavailable
from bot.releases import approval
from bot.store.directory import DirectoryStore
from tests.scenarios.test_retention import DAY, approved, hosts, keeping, with_kernels
from tests.support.onward import nightly
from tests.support.recovery import REPOSITORY, decision, hold, restart, states

KERNELS = "amd-torch-device-kernels"


def break_run(monkeypatch, run, method):
    """Make each call of a store's method fail that concerns one run's staged files."""
    real = getattr(DirectoryStore, method)

    def call(store, *arguments):
        urls = [getattr(each, "url", "") for each in (store, *arguments)]
        if any(f"/{run.run.id}/" in url for url in urls):
            raise Unavailable("Access to the staged file is denied.")
        return real(store, *arguments)

    monkeypatch.setattr(DirectoryStore, method, call)


async def finish_broken(world, monkeypatch, run, *methods):
    world.tolerates_failures = True
    run.cell.play()
    for method in methods:
        break_run(monkeypatch, run, method)
    await run.finish()
    # It may lack a wheel of the last release.
    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    for _ in range(9):  # Now the store's work is parked.
        await world.skip(3601)
    assert await world.db.work.failing()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("methods", "kernels"), [(["copy"], ["2"]), (["stat"], ["2"]), (["stat", "read"], [*"123"])]
)
async def test_retention_continues_and_keeps_the_files_that_a_failing_promotion_needs(
    idle_world, monkeypatch, methods, kernels
):
    world = await idle_world.start(keeping(days=3))
    for version in "123":
        run = await world.new_ref()
        run.cell.stage = partial(with_kernels, run.cell, version)
        await run.finish()
    stuck = await world.new_ref()
    stuck.cell.requires = [f"{KERNELS}>=1,!=3"]
    with monkeypatch.context() as patch:
        await finish_broken(world, patch, stuck, *methods)
        await approved(world, await world.new_ref())

        await world.skip(4 * DAY)

        assert hosts(world) == (1, 1)
        assert [x.split("-")[1] for x in world.released() if "kernels" in x] == kernels
    await world.skip(3601)

    assert await states(world) == ["released"] * 5
    index = world.policy.channels["nightly"].release_url
    found = await world.pip(index, f"torch=={stuck.torch_version}", platform="linux", python="3.12")
    assert found[KERNELS] == "2"


@pytest.mark.slow
async def test_another_promotion_that_waits_still_polls_every_two_minutes(world, monkeypatch):
    await finish_broken(world, monkeypatch, await world.new_ref(), "stat")
    waiting = await world.new_ref()
    waiting.cell.requires = ["rocm==7"]
    await waiting.finish()
    (page := world.stores / "nightly/rocm/index.html").parent.mkdir(parents=True)
    page.write_text('<a href="rocm-7.tar.gz">rocm-7.tar.gz</a>')

    await world.skip(121)

    assert [each.run_id for each in world.receipts()] == [waiting.run.id]


@pytest.mark.slow
async def test_a_hold_known_only_to_the_store_pauses_retention_while_reconciling_fails(
    idle_world, monkeypatch
):
    async def fail(*_):
        raise Unavailable("The store is busy.")

    world = await idle_world.start(keeping(days=3))
    await nightly(world), await nightly(world)
    await hold(world)
    world.tolerates_failures = True
    monkeypatch.setattr("bot.releases.release.reconcile_decisions", fail)
    await restart(world, restored=False)

    await world.skip(4 * DAY)

    assert hosts(world) == (2, 2)
