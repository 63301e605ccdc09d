"""Release checks that run early, or are skipped while polling, still catch every fault."""

import threading

import pytest

from bot.index.staged import unchecked
from bot.releases import holds
from bot.releases.model import Decision
from bot.releases.waiting import FULL_CHECK
from bot.store.directory import DirectoryStore
from bot.store.urls import open_store
from tests.support.policies import adding
from tests.support.servers import until


def replace_a_staged_file(manifest):
    store, file = open_store(manifest.location), manifest.files[0]
    store.put(file.name, bytes(file.size))


async def test_files_are_checked_during_the_tests_and_a_later_change_is_still_refused(world):
    run = await world.new_ref()
    run.cell.play(only=["gfx94X"])
    await world.skip(20 * 60)
    assert unchecked([run.cell.manifest]) == []

    replace_a_staged_file(run.cell.manifest)
    await run.finish()

    assert "**refused**" in run.summary
    assert not (world.stores / "nightly/_wheelgate/drafts").exists()


@pytest.mark.slow
async def test_a_release_does_not_wait_for_the_check_of_another_runs_files(world, monkeypatch):
    slow, ready = await world.new_ref("release/2.13"), await world.new_ref()
    reading, readable, read = threading.Event(), threading.Event(), DirectoryStore.wheel

    def read_slowly(store, *file):
        if store.url == slow.cell.manifest.location:
            reading.set()
            readable.wait()
        return read(store, *file)

    monkeypatch.setattr(DirectoryStore, "wheel", read_slowly)
    try:
        slow.cell.play(only=["gfx94X"])
        await until(reading.is_set)
        ready.cell.play()
        ready.run.finish()
        await until(lambda: world.db.promotions.count(state="released"), 15)
    finally:
        readable.set()
    await world.settle()

    assert unchecked([slow.cell.manifest]) == []


async def waiting_for_rocm(world):
    run = await world.new_ref()
    run.cell.requires = ["rocm==7.1"]
    await run.finish()
    assert "**waiting for a dependency**" in run.summary
    return run


def publish_rocm(world):
    store = open_store(world.policy.channels["nightly"].release)
    store.put("rocm/index.html", b'<a href="rocm-7.1.tar.gz">rocm</a>')


@pytest.mark.slow
@pytest.mark.parametrize("then", ["the pin is met", "the policy changes", "time passes"])
async def test_a_dependency_poll_skips_the_file_checks_until_a_change_or_a_timeout(world, then):
    run = await waiting_for_rocm(world)
    replace_a_staged_file(run.cell.manifest)
    await world.skip(121)
    assert "**waiting for a dependency**" in run.summary

    if then == "the pin is met":
        publish_rocm(world)
    elif then == "the policy changes":
        await world.change_policy(adding("workflows.linux", 'external = ["rocm"]'))
    await world.skip(FULL_CHECK.total_seconds() if then == "time passes" else 121)

    assert "**refused**" in run.summary
    assert world.released() == []


@pytest.mark.slow
@pytest.mark.parametrize("end", ["released", "held", "discarded", "withdrawn"])
async def test_a_hold_discard_or_failed_rerun_between_polls_stops_the_release(world, end):
    run = await waiting_for_rocm(world)
    await world.skip(121)
    decision = Decision(actor="acme", reason="Wait.", at=world.context.now())

    if end == "held":
        await holds.hold(world.context, world.repo.full_name, "nightly", decision)
    elif end == "discarded":
        await holds.discard(world.context, world.repo.full_name, run.run.id, decision)
    elif end == "withdrawn":
        world.github.webhooks.disturb(drop=1)
        run.cell.job("gfx1151").rerun()
        await run.finish(failing=["gfx1151"])
    await world.skip(121)
    publish_rocm(world)
    await world.skip(121)

    assert [each.state for each in await world.db.promotions.find()] == [end]
    assert (world.stores / "nightly/_wheelgate/drafts").exists() == (end == "released")
