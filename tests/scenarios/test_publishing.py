"""From staging through nightly, a full suite and stable to PyPI, by the real workflow."""

import hashlib
import re
from functools import partial
from types import SimpleNamespace

import pytest

from bot.errors import BadInput
from bot.examples import example
from bot.policy.load import load_policy
from bot.sandbox.wheels import PLATFORM_TAGS
from tests.support.onward import STABLE, WITH_SUITE, go_on, hashes, nightly, suite_story
from tests.support.outlets import open_outlets
from tests.support.policies import POLICY
from tests.support.recovery import hold, restart, yank

PUBLISH = "".join(re.findall(r"(?m)^#   (\[\[.*\n|\w+ = .*\n)", example("publish.yml")))
"""The lines of policy that the workflow's own comment gives."""


async def start(idle_world, policy, rule=PUBLISH):
    inputs = ["id", "receipt", "tag", "commit"]
    idle_world.repo.add_workflow("publish.yml", inputs, run_name="Publish ${{ inputs.id }}")
    return await idle_world.start(f"{policy}\n{rule}")


def publishing(world):
    return [run for run in world.repo.runs if run.workflow.file == "publish.yml"]


def on_disk(folder):
    return {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.rglob("*.whl")}


@pytest.mark.slow
async def test_the_same_bytes_reach_pypi_and_a_failure_at_any_stage_stops_them(
    idle_world, tmp_path, monkeypatch
):
    monkeypatch.setitem(PLATFORM_TAGS, "linux", "manylinux_2_28_x86_64")
    world = await start(idle_world, WITH_SUITE)
    run = await world.new_ref()
    run.cell.version = "2.14.0"

    await run.finish(failing=["gfx1151"])
    staged = on_disk(world.stores / "staging")
    assert (len(staged), world.released()) == (6, [])
    with pytest.raises(BadInput, match="no receipt"):
        await go_on(world, SimpleNamespace(id=str(run.run.id)))
    await run.press("Retry failed")
    await run.finish()
    assert on_disk(world.stores / "nightly") == staged

    await go_on(world, world.receipts()[0])
    suite = await suite_story(world)
    await suite.finish(failing=["gfx94X"])
    assert (world.released("stable"), publishing(world)) == ([], [])
    await suite.press("Retry failed")
    await suite.finish()
    [receipt], [job] = world.receipts("stable"), publishing(world)
    staged = {name: sha256 for name, sha256 in staged.items() if "gfx906" not in name}
    assert on_disk(world.stores / "stable") == hashes(receipt) == staged
    assert (job.inputs["receipt"], job.inputs["tag"]) == (receipt.id, "v2.14.0")

    async with open_outlets(tmp_path / "outlets") as outlets:
        devpi, releases = outlets.devpi, outlets.releases
        publish = partial(outlets.publish, job, world.policy.channels["stable"].release_url)

        wheel = next((world.stores / "stable").rglob("torchaudio*.whl"))
        intact = wheel.read_bytes()
        wheel.write_bytes(intact[::-1])
        assert await publish() == "Fetch and check the files"
        assert "does not have the SHA-256 of its receipt" in outlets.log
        wheel.write_bytes(intact)

        releases.is_down = True
        assert await publish() == "Find or draft the release"
        assert (releases.state, await devpi.hashes()) == (None, {})
        releases.is_down = False

        before = {"Upload them to PyPI": partial(yank, world, world.receipts()[0].id)}
        assert await publish(before) == "Upload them to PyPI", outlets.log
        assert "was yanked by" in outlets.log
        assert (releases.state, await devpi.hashes()) == ("draft", {})
        for each in (world.receipts()[0], receipt):
            await yank(world, each.id, on=False)
        await hold(world, on=False)

        releases.assets[wheel.name] = "0" * 64
        await devpi.set(acl_upload=["another"])
        assert await publish() == "Upload them to PyPI"
        assert "403" in outlets.log
        assert (releases.state, await devpi.hashes()) == ("draft", {})
        await devpi.set(acl_upload=["root"])

        for _ in range(2):
            assert await publish() is None, outlets.log
            assert await devpi.hashes() == releases.assets == staged
            assert (releases.state, releases.uploads) == ("published", len(staged) + 1)
        assert (releases.release["tag_name"], releases.release["prerelease"]) == ("v2.14.0", False)

    assert publishing(world) == [job]


BUILT, TAG = "b" * 40, "v2.14.0"


@pytest.fixture
async def ready(idle_world, tmp_path, monkeypatch):
    """A release in stable whose publish.yml is dispatched, with the places that it goes to."""
    monkeypatch.setitem(PLATFORM_TAGS, "linux", "manylinux_2_28_x86_64")
    world = await start(idle_world, STABLE)
    run = await world.new_ref()
    run.cell.version = "2.14.0"
    await run.finish()
    await go_on(world, world.receipts()[0])
    [receipt], [job] = world.receipts("stable"), publishing(world)
    async with open_outlets(tmp_path / "outlets") as outlets:
        outlets.play = partial(outlets.publish, job, world.policy.channels["stable"].release_url)
        outlets.world, outlets.job, outlets.files = world, job, hashes(receipt)
        yield outlets


@pytest.mark.slow
@pytest.mark.parametrize("there", ["nothing", "tag", "draft", "draft of a branch"])
async def test_the_github_release_tags_the_built_commit_even_after_a_workflow_change(ready, there):
    releases = ready.releases
    releases.branches["release/2.14"] = BUILT
    if there != "draft of a branch":
        ready.job.inputs["commit"] = BUILT
    if there == "tag":
        releases.tags[TAG], releases.guards_refs = BUILT, True
    elif there != "nothing":
        target = BUILT if there == "draft" else "release/2.14"
        releases.write({"tag_name": TAG, "draft": True, "target_commitish": target})
    releases.other_workflows.add(BUILT)

    assert await ready.play() is None, ready.log
    assert await ready.devpi.hashes() == releases.assets == ready.files
    assert (releases.state, releases.tags, releases.latest) == ("published", {TAG: BUILT}, TAG)


@pytest.mark.slow
async def test_a_tag_that_github_refuses_stops_publishing_before_pypi_with_advice(ready):
    releases, ready.job.inputs["commit"] = ready.releases, BUILT
    releases.other_workflows, releases.guards_refs = {BUILT}, True

    assert await ready.play()
    assert f"Push the tag {TAG} at {BUILT}, and re-run." in ready.log
    assert (await ready.devpi.hashes(), releases.tags) == ({}, {})

    releases.tags[TAG] = BUILT
    assert await ready.play() is None, ready.log
    assert (await ready.devpi.hashes(), releases.state) == (ready.files, "published")


@pytest.mark.slow
@pytest.mark.parametrize("immutable", [True, False])
async def test_a_release_that_a_person_has_published_is_not_edited(ready, immutable):
    releases, name = ready.releases, min(ready.files)
    releases.write({"tag_name": TAG, "draft": False, "target_commitish": BUILT})
    releases.is_immutable, releases.other_workflows = immutable, {BUILT}

    releases.assets[name] = "0" * 64
    assert await ready.play()
    assert (await ready.devpi.hashes(), releases.assets) == ({}, {name: "0" * 64})

    releases.assets.clear()
    assert await ready.play() is None, ready.log
    assert await ready.devpi.hashes() == ready.files
    assert releases.assets == ({} if immutable else ready.files)
    assert ("::warning::Release v2.14.0 is published and immutable" in ready.log) == immutable


@pytest.mark.slow
@pytest.mark.parametrize(("highest", "latest"), [("v2.100.0", "v2.100.0"), ("v2.9.1", TAG)])
async def test_only_the_highest_version_becomes_latest(ready, highest, latest):
    releases = ready.releases
    releases.others = [
        {"tag_name": tag, "draft": tag == "v4.0.0", "prerelease": tag == "v5.0.0"}
        for tag in ("v5.0.0", "v4.0.0", "v3.0.0rc1", "nightly", "1.0", highest)
    ]
    releases.latest = highest

    assert await ready.play() is None, ready.log
    assert (releases.state, releases.latest) == ("published", latest)
    assert await ready.devpi.hashes() == releases.assets == ready.files


@pytest.mark.slow
async def test_a_hold_stops_publishing_until_it_is_resumed_and_the_job_is_rerun(ready):
    for step, on_pypi in (("Upload them to PyPI", {}), ("Publish the release", ready.files)):
        assert await ready.play({step: partial(hold, ready.world)}) == step
        assert "Channel nightly is on hold" in ready.log
        assert (ready.releases.state, await ready.devpi.hashes()) == ("draft", on_pypi)
        await hold(ready.world, on=False)

    assert await ready.play() is None, ready.log
    assert ready.releases.state == "published"


async def test_a_promotion_of_several_cells_starts_one_follow_up_run(idle_world):
    rule = PUBLISH.replace("stable", "fanout")
    by_python = rule.replace('"publish"', '"each"').replace("v{version}", "{python}")
    world = await start(idle_world, POLICY, rule + by_python)
    run = await world.fan_out(event="schedule")
    for cell in run.cells:
        cell.play()
    await world.settle()
    run.run.finish()
    await world.skip(301)

    [receipt], [job] = world.receipts("fanout"), publishing(world)
    assert len(receipt.cells) == 2
    assert (job.inputs["receipt"], job.inputs["tag"]) == (receipt.id, f"v{run.torch_version}")
    [unsent] = await world.db.runs.find(state="refused")
    assert "needs {python}, which this promotion has no single value for" in unsent.error


@pytest.mark.slow
async def test_a_lost_database_publishes_nothing_twice(idle_world):
    world = await start(idle_world, STABLE)
    await go_on(world, await nightly(world))
    [job] = publishing(world)

    await restart(world, restored=False)
    await world.skip(301)
    await go_on(world, await nightly(world, "release/2.15"))

    assert [each.inputs["receipt"] for each in publishing(world)] == [
        each.id for each in world.receipts("stable")
    ]
    assert publishing(world)[:-1] == [job]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("per =", 'after = "build"\nper =', "Leave it out"),
        ('per = "promotion"', 'after = "promotion"', 'needs per = "promotion" in a channel with'),
        ("{version}", "{family}", "Use {families}"),
        ("{version}", "{torchvision_version}", "unknown placeholder"),
    ],
)
def test_a_follow_up_with_an_unfillable_placeholder_or_timing_is_rejected(old, new, fault):
    assert load_policy(f"{STABLE}\n{PUBLISH.replace('{version}', '{torchaudio_version}')}")
    with pytest.raises(BadInput, match=re.escape(fault)):
        load_policy(f"{STABLE}\n{PUBLISH.replace(old, new)}")


def test_the_receipt_placeholder_needs_per_promotion_unless_it_is_a_variable():
    rule = PUBLISH.replace("stable", "nightly").replace('per = "promotion"', "")
    with pytest.raises(BadInput, match='receipt} needs per = "promotion"'):
        load_policy(f"{POLICY}\n{rule}")
    assert load_policy(f'{POLICY}\n{rule}\n[variables]\nreceipt = "mine"')
