import threading

from bot.errors import Unavailable
from bot.known_good.audit import audit
from bot.releases import holds
from bot.store.directory import DirectoryStore
from bot.work.keys import KnownGoodKey
from bot.work.queue import Wake
from tests.support.known_good import links, site, versions, with_known_good
from tests.support.recovery import REPOSITORY, back_up, decision, restart

POLICY = with_known_good()


async def test_a_removed_known_good_build_stays_removed_after_a_database_loss_or_restore(
    idle_world,
):
    world = await idle_world.start(POLICY)
    runs = []
    for failing in (["gfx94X"], ["gfx94X"], ["gfx94X"], []):
        runs.append(await world.new_ref())
        await runs[-1].finish(failing)
    kept, failed, discarded, yanked = runs
    back_up(world)
    failed.cell.job("gfx1151").rerun()
    await failed.finish(["gfx1151"])
    await holds.discard(world.context, REPOSITORY, discarded.run.id, decision(world))
    await world.settle()
    await world.stop()
    (file := world.root / "policy.toml").write_text(world.localise(POLICY))
    status, _ = await world.wheelgate("yank", yanked.run.id, "--reason=Wrong.", "--policy", file)

    assert (status, versions(world, "gfx1151")) == (0, [kept.torch_version])

    for restored in (True, False):
        await restart(world, restored=restored)
        await holds.resume(world.context, REPOSITORY, "nightly", decision(world))
        await world.skip(301)

        assert (versions(world, "gfx1151"), versions(world, "gfx94X")) == ([kept.torch_version], [])
        assert audit(site(world)) == []


async def test_an_interrupted_index_update_never_lists_torch_without_its_device_wheels(
    idle_world, monkeypatch
):
    world = await idle_world.start(POLICY)
    real, lock, state = DirectoryStore.swap, threading.Lock(), {"is_down": False, "writes": 0}

    def swap(store, *arguments):
        if "/good/" not in store.url:
            return real(store, *arguments)
        with lock:
            if not state["is_down"]:
                real(store, *arguments)
                state.update(is_down=True, writes=state["writes"] + 1)
            raise Unavailable("The store did not answer.")

    async def one_write_at_a_time():
        while state["is_down"]:
            for host in links(world, "gfx1151"):
                for needed in ("amd-torch-device-gfx1151", "amd-torch-device-gfx115x"):
                    assert str(host.version) in versions(world, "gfx1151", needed)
            state["is_down"] = False
            await world.context.wake(Wake(KnownGoodKey(REPOSITORY, "nightly")))
            await world.settle()

    monkeypatch.setattr(DirectoryStore, "swap", swap)
    runs = []
    for _ in range(2):
        runs.append(await world.new_ref())
        await runs[-1].finish(["gfx94X"])
        await one_write_at_a_time()

    assert versions(world, "gfx1151") == [run.torch_version for run in runs]

    runs[1].cell.job("gfx1151").rerun()
    await runs[1].finish(["gfx1151"])
    await one_write_at_a_time()

    assert state["writes"] == 6 + 5 + 6
    assert (versions(world, "gfx1151"), audit(site(world))) == ([runs[0].torch_version], [])
