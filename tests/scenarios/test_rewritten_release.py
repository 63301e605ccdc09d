"""A final version is a verified candidate, rewritten, staged and smoke-tested in a new run."""

import base64
import hashlib
import re
import zipfile
from unittest.mock import patch

import pytest

from bot.errors import Unavailable
from bot.index.copying import Copier
from bot.index.yanks import set_yanked
from bot.releases import holds, publishing
from bot.releases.explain import explain
from tests.support.candidates import (
    KNOWN,
    REF,
    VERIFIED,
    approve,
    candidate,
    play_suite,
    suites,
    take,
)
from tests.support.real_jobs import PYTHON, real_job
from tests.support.recovery import REPOSITORY, decision, hold, yank

pytestmark = [pytest.mark.scenario, pytest.mark.slow]
FINAL = "2.14.0+rocm10.1.0"
STABLE = f"""{VERIFIED}
[channels.stable]
rewrites = "verified"
observe = ["workflow_dispatch"]
workflows = ["final"]
python = ["3.12", "3.10"]
refs = ["{REF}"]
families = ["gfx94X-dcgpu", "gfx1151"]
staging = "s3://wheels/staging/"
staging_url = "https://wheels.example.com/staging/"
release = "s3://wheels/stable/"
release_url = "https://wheels.example.com/stable/"

[workflows.final]
file = "final.yml"
platform = "linux"
packages = ["torch", "torchaudio"]
owns = ["amd-torch-device-*"]
device_extra = "device-{{device}}"
"""


def rewrite(fetched, dist, old, new):
    """Copy wheels with another version, without gfx906, and with RECORD to match."""
    dist.mkdir()
    for path in (each for each in fetched.glob("*.whl") if "gfx906" not in each.name):
        with zipfile.ZipFile(path) as wheel:
            members = {
                name.replace(old, new): wheel.read(name).replace(old.encode(), new.encode())
                for name in wheel.namelist()
            }
        metadata = next(name for name in members if name.endswith("/METADATA"))
        members[metadata] = re.sub(rb".*gfx906.*\n", b"", members[metadata])
        record = next(name for name in members if name.endswith("/RECORD"))
        rows = [
            f"{x},sha256={_hash(data)},{len(data)}\n" for x, data in members.items() if x != record
        ]
        members[record] = "".join([*rows, f"{record},,\n"]).encode()
        with zipfile.ZipFile(dist / path.name.replace(old, new), "w") as wheel:
            for name, data in members.items():
                wheel.writestr(name, data)


def _hash(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


@pytest.fixture
async def world(idle_world):
    """A server whose prerelease channel has a candidate."""
    world = await idle_world.start(STABLE.replace("3.12", PYTHON))
    await candidate(world, "linux")
    return world


def release_in(world, channel):
    return next(x for x in world.receipts(channel) if x.cells[0].python == PYTHON)


async def verified(world, known=()):
    await take(world, release_in(world, "prerelease"))
    await play_suite(world, *suites(world), known=known)
    return release_in(world, "verified")


async def final_run(world, source, *, flags=("--rewrites", "rc"), change=("0rc1", "0")):
    """The recipe's jobs. The run is left open."""
    run = world.repo.start_run("final.yml", event="workflow_dispatch")
    labels, stable = ["--platform", "linux", "--ref", REF], world.policy.channels["stable"]
    with real_job(world, run, "rewrite") as job:
        url = world.policy.channels[source.channel].release_url
        status, said = await world.wheelgate(
            "fetch", source.id, "--from", url, "--to", job.folder / "rc"
        )
        assert status == 0, said
        rewrite(job.folder / "rc", job.folder / "dist", *change)
        families = ["--families", ";".join(stable.families)]
        staged = await job.stage("dist", stable, *labels, *families, *flags)
    for family in stable.families:
        with real_job(world, run, f"smoke {family}") as job:
            [device] = world.policy.families[family].devices
            await job.pip(staged["index_url"], f"torch[device-{device}]", "torchaudio")
            await job.test([*labels, "--family", family], "python", "-c", "import torch")
    return run


async def outcome(world):
    [promotion] = await world.db.promotions.find(channel="stable")
    assert bool(world.released("stable")) == (promotion.state == "released")
    return promotion.state, " ".join(promotion.details)


async def test_the_receipt_of_a_final_version_names_its_candidate(world):
    source = await verified(world)
    run = await final_run(world, source)
    await hold(world, channel="prerelease")
    await approve(world, run)
    assert await outcome(world) == (
        "held",
        f"It rewrites {source.id}. Channel prerelease is on hold.",
    )

    await hold(world, on=False, channel="prerelease")
    await world.skip(300)

    assert await world.pip_install("torch[device-gfx942]", "stable", PYTHON) == FINAL
    [receipt] = world.receipts("stable")
    assert (receipt.cells[0].rewritten_from, receipt.suite, receipt.origins) == (
        source.id,
        None,
        (),
    )
    assert [target.tests for target in receipt.cells[0].targets] == [1, 1]
    said = explain(receipt, receipt.files[0].name, (), finished=True)
    assert f"Rewritten from release {source.id}" in said


async def rewrite_with_a_known_failure(world):
    await world.change_policy((STABLE + KNOWN).replace("3.12", PYTHON))
    return await final_run(world, await verified(world, known=["test_ops::test_known"]))


@pytest.mark.parametrize("resumed", [False, True])
async def test_a_final_version_lists_the_known_failures_of_its_candidate(world, resumed):
    run = await rewrite_with_a_known_failure(world)
    if resumed:
        with patch.object(Copier, "copy", side_effect=Unavailable("The store is down.")):
            await approve(world, run)
        assert world.released("stable") == []
        await world.skip(600)
    else:
        await approve(world, run)

    [receipt] = world.receipts("stable")
    known = {t.family: [x.tests for x in t.known_failures] for t in receipt.cells[0].targets}
    assert known == {"gfx94X-dcgpu": [("test_ops::test_known",)], "gfx1151": []}


async def test_a_final_version_needs_its_candidates_known_failures_listed_today(world):
    run = await rewrite_with_a_known_failure(world)
    await world.change_policy(STABLE.replace("3.12", PYTHON))

    await approve(world, run)

    state, why = await outcome(world)
    assert (state, "test_known failed on gfx94X-dcgpu" in why) == ("refused", True)


async def test_a_candidate_that_never_passed_the_suite_is_refused(world):
    await take(world, source := release_in(world, "prerelease"))
    await play_suite(world, *suites(world), failing=[("inductor", 1)])

    await approve(world, await final_run(world, source))

    state, why = await outcome(world)
    assert (state, "no release of that cell in verified" in why) == ("refused", True)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [({"flags": ()}, "Stage it with --rewrites"), ({"change": ("2.14.0", "2.15.0")}, "no such")],
)
async def test_a_build_that_is_not_a_rewrite_of_a_candidate_is_refused(world, mistake, cause):
    await approve(world, await final_run(world, await verified(world), **mistake))

    state, why = await outcome(world)
    assert (state, cause in why) == ("refused", True)


@pytest.mark.parametrize("stop", ["yank", "discard"])
async def test_a_candidate_that_was_stopped_after_the_fetch_is_refused(world, stop):
    run = await final_run(world, source := await verified(world))
    if stop == "yank":
        await yank(world, source.origins[0].receipt_id)
    else:
        await holds.discard(world.context, REPOSITORY, source.run_id, decision(world))

    await approve(world, run)

    state, why = await outcome(world)
    assert (state, why.startswith(f"It rewrites {source.id}."), stop in why) == ("refused", 1, 1)


async def test_a_candidate_yanked_during_the_last_checks_stops_its_final_version(
    world, monkeypatch
):
    run, check = await final_run(world, source := await verified(world)), publishing.checked_plan

    async def yank_meanwhile(*arguments):
        store = world.policy.channels["verified"].destination
        set_yanked(store, source.id, True, **vars(decision(world)))
        return await check(*arguments)

    monkeypatch.setattr(publishing, "checked_plan", yank_meanwhile)
    await approve(world, run)

    assert (await outcome(world))[0] == "refused"
