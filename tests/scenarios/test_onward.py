"""Releases go on to another channel with the same bytes, and a failure at any stop holds them."""

import shutil

import pytest

from bot.errors import BadInput, Refused
from bot.index.audit import audit
from bot.index.ledger import read_yanks
from bot.index.yanks import set_yanked
from bot.releases import holds
from bot.releases.onward.queueing import ready_releases
from bot.store.urls import open_store
from tests.support.onward import STABLE, WITH_SUITE, for_stable, go_on, hashes, nightly, suite_story
from tests.support.policies import POLICY, adding, changed
from tests.support.pulls import open_issue, started
from tests.support.recovery import REPOSITORY, decision, hold, restart, yank

SOAKING = adding("channels.stable", "soak_hours = 48", STABLE)
THREE = f'{STABLE}\n[channels.lts]\nfrom = "stable"\nfamilies = ["gfx94X"]\nrelease = "s3://wheels/lts/"'
HOUR = 3600
slow = pytest.mark.slow


def yanked(world, channel):
    return read_yanks(open_store(world.policy.channels[channel].release)).yanked_receipts()


async def test_a_release_goes_onward_after_its_staged_files_and_run_are_deleted(idle_world):
    world = await started(idle_world, STABLE)
    first = await nightly(world)
    shutil.rmtree(world.stores / "staging")
    world.repo.runs.clear()

    issue = open_issue(world)
    assert "needs the role maintain" in await issue.say(
        f"/wheelgate promote {first.id} --to stable"
    )
    await issue.say(f"/wheelgate promote {first.id} to stable: QA signed off", "boss")

    [second] = world.receipts("stable")
    assert (second.id, second.actor, second.reason) == (
        f"{first.id}-stable",
        "boss",
        "QA signed off",
    )
    assert hashes(second) == for_stable(first)
    assert world.released("stable") == sorted(for_stable(first))
    assert audit(world.policy.channels["stable"].destination, deep=True) == []


@slow
async def test_promoting_a_release_yanked_in_the_target_channel_suggests_unyank(idle_world):
    world = await idle_world.start(THREE)
    first = await nightly(world)
    taken = await go_on(world, first)
    await yank(world, taken.id)
    await hold(world, on=False, channel="stable")

    status, said = await world.wheelgate("promote", first.run_id, "--to", "stable")

    assert (status, f"{taken.id}: released, but yanked" in said) == (1, True)
    assert f"wheelgate unyank {taken.id}" in said


@slow
async def test_promote_to_works_from_the_cli_and_why_lists_every_channel(idle_world):
    world = await idle_world.start(THREE)
    first = await nightly(world)

    status, said = await world.wheelgate("promote", first.id, "--to", "stable", "--dry-run")
    assert (status, "would be released" in said, world.released("stable")) == (0, True, [])
    _, said = await world.wheelgate("why", first.files[-1].name, "--channel", "stable")
    assert "did not release it to stable." in said
    assert (await world.wheelgate("promote", first.run_id, "--to", "stable"))[0] == 0
    assert (await world.wheelgate("promote", first.run_id, "--to", "lts"))[0] == 0

    _, said = await world.wheelgate("why", first.files[-1].name, "--channel", "lts")
    assert f"Released to nightly as {first.id} by wheelgate" in said
    assert f"Released to stable as {first.id}-stable by" in said
    assert await world.pip_install("torch[device-gfx942]", "stable") == await world.pip_install(
        "torch"
    )


async def test_a_release_missing_a_required_target_or_cell_does_not_go_onward(idle_world):
    channels = {
        "wider": ("", "gfx906 was released untested"),
        "newer": ('families = ["gfx94X"]\npython = ["3.13"]', "has no cell linux py3.12"),
        "later": ('families = ["gfx94X"]\nrefs = ["release/2.15"]', "has no cell linux py3.12"),
    }
    table = '[channels.{0}]\nfrom = "nightly"\nsoak_hours = 0\nrelease = "s3://wheels/{0}/"\n{1}\n'
    tables = (table.format(name, keys) for name, (keys, _) in channels.items())
    world = await idle_world.start(POLICY + "".join(tables))
    first = await nightly(world)

    for name, (_, said) in channels.items():
        with pytest.raises(Refused, match=said):
            await go_on(world, first, name)
    await world.skip(HOUR)

    assert not any(map(world.released, channels))
    assert await world.db.promotions.count(channel=list(channels)) == 0


@slow
async def test_the_newest_release_that_has_soaked_goes_on_by_itself(idle_world):
    world = await idle_world.start(SOAKING)
    await nightly(world)
    second = await nightly(world)
    await world.skip(47 * HOUR)
    third = await nightly(world)
    assert world.released("stable") == []

    await world.skip(2 * HOUR)

    [taken] = world.receipts("stable")
    assert (hashes(taken), taken.reason) == (
        for_stable(second),
        "It soaked for 48 h in channel nightly.",
    )
    ready = await ready_releases(world.db, REPOSITORY, world.policy, "stable", world.context.now())
    assert [(each.receipt.id, each.obstacles) for each in ready] == [(third.id, ())]


@slow
async def test_an_onward_promotion_waits_while_either_channel_is_held(idle_world):
    world = await idle_world.start(WITH_SUITE)
    first = await nightly(world)

    await hold(world, channel="stable")
    assert ((await go_on(world, first)).state, len(world.repo.runs)) == ("held", 1)
    await hold(world)
    await hold(world, on=False, channel="stable")
    assert ((await go_on(world, first)).state, len(world.repo.runs)) == ("held", 1)
    await hold(world, on=False)
    await world.skip(121)

    assert len(world.repo.runs) == 2


@slow
async def test_a_file_changed_after_its_release_does_not_go_onward(idle_world):
    world = await idle_world.start(STABLE)
    first = await nightly(world)
    wheel = next((world.stores / "nightly").rglob("torch-*.whl"))
    wheel.write_bytes(wheel.read_bytes()[::-1])

    assert ((await go_on(world, first)).state, world.released("stable")) == ("refused", [])


async def test_a_yank_spreads_to_onward_channels_but_an_unyank_does_not(idle_world):
    world = await idle_world.start(THREE)
    first = await nightly(world)
    await go_on(world, first)
    await go_on(world, world.receipts("stable")[0], "lts")

    await yank(world, first.run_id)

    assert [yanked(world, name) for name in ("stable", "lts")] == [
        {f"{first.id}-stable"},
        {f"{first.id}-stable-lts"},
    ]
    assert "data-yanked" in (world.stores / "lts/torch/index.html").read_text()
    assert await world.db.promotions.count(is_yanked=True) == 3
    with pytest.raises(Refused, match="Unyank that first"):
        await yank(world, f"{first.id}-stable", on=False)
    with pytest.raises(Refused, match="yanked"):
        await go_on(world, first)
    await yank(world, first.id, on=False)
    await yank(world, f"{first.id}-stable", on=False)
    assert (yanked(world, "stable"), len(yanked(world, "lts"))) == (set(), 1)


@slow
async def test_a_sweep_spreads_a_yank_that_reached_only_the_first_store(idle_world):
    world = await idle_world.start(STABLE)
    first = await nightly(world)
    await go_on(world, first)

    set_yanked(
        world.policy.channels["nightly"].destination, first.id, True, **vars(decision(world))
    )
    await world.skip(HOUR)

    assert yanked(world, "stable") == {f"{first.id}-stable"}


async def test_an_onward_promotion_waits_until_every_target_of_its_suite_passes(idle_world):
    world = await idle_world.start(WITH_SUITE)
    first = await nightly(world)
    assert (await go_on(world, first)).state == "testing"
    suite = await suite_story(world)
    assert suite.run.inputs["index"] == world.policy.channels["nightly"].release_url
    assert f"torch-{suite.run.inputs['version']}-" in " ".join(hashes(first))

    await suite.finish(failing=["gfx94X"])
    assert ((await go_on(world, first)).state, len(world.repo.runs)) == ("testing", 2)
    assert (suite.check.conclusion, world.released("stable")) == ("failure", [])
    await suite.press("Retry failed")
    await suite.finish()

    [second] = world.receipts("stable")
    assert (hashes(second), second.suite.run_id) == (for_stable(first), suite.run.id)
    assert [len(target.legs) for target in second.suite.cells[0].targets] == [2]
    assert "released" in suite.check.output["title"]


@slow
async def test_a_suite_that_installed_other_bytes_fails_and_promotes_nothing(idle_world):
    world = await idle_world.start(WITH_SUITE)
    await go_on(world, await nightly(world))
    suite = await suite_story(world)
    files = tuple(file.replace(sha256="b" * 64) for file in suite.cell.manifest.files)
    suite.cell.manifest = suite.cell.manifest.replace(files=files)

    await suite.finish()

    assert (suite.check.conclusion, world.released("stable")) == ("failure", [])


@slow
@pytest.mark.parametrize("stop", ["yank", "discard", "stricter"])
async def test_a_yank_discard_or_stricter_policy_during_the_suite_stops_the_promotion(
    idle_world, stop
):
    world = await idle_world.start(WITH_SUITE)
    first = await nightly(world)
    promotion = await go_on(world, first)
    suite = await suite_story(world)

    if stop == "yank":
        await yank(world, first.id)
    elif stop == "discard":
        await holds.discard(world.context, REPOSITORY, suite.run.id, decision(world))
    else:
        await world.change_policy(changed("shard = [1, 2]", "shard = [1, 2, 3]", WITH_SUITE))
    await suite.finish()

    state = (await world.db.promotions.get(promotion.id)).state
    assert (state, world.released("stable")) == (
        "discarded" if stop == "discard" else "refused",
        [],
    )
    if stop == "stricter":
        await go_on(world, first)
        await (await suite_story(world)).finish()
        assert (len(world.repo.runs), world.released("stable")) == (3, sorted(for_stable(first)))


@slow
async def test_a_lost_database_repeats_neither_the_suite_nor_the_release(idle_world):
    world = await idle_world.start(adding("channels.stable", "soak_hours = 0", WITH_SUITE))
    first = await nightly(world)
    await world.skip(HOUR)
    suite = await suite_story(world)

    await restart(world, restored=False)
    await world.skip(HOUR)
    await suite.finish()
    await restart(world, restored=False)
    await world.skip(HOUR)
    await yank(world, first.id)

    assert (len(world.repo.runs), len(world.receipts("stable"))) == (2, 1)
    assert await world.db.promotions.count(is_yanked=True) == 2


@slow
async def test_promote_to_needs_an_onward_channel_and_build_refuses_one(idle_world):
    world = await started(idle_world, WITH_SUITE)
    first = await nightly(world)

    with pytest.raises(BadInput, match="has no `from`"):
        await go_on(world, first, "fanout")
    assert "builds nothing" in await open_issue(world).say("/wheelgate build stable")
