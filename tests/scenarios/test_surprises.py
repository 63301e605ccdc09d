"""A build that differs much from its cell's last release waits for a maintainer."""

import itertools
from dataclasses import replace
from functools import partial

import pytest

from bot.releases import approval
from bot.sandbox.pipeline import Pipeline
from tests.support.binaries import LINUX, bundle, elf, wheel_with
from tests.support.known_good import versions, with_known_good
from tests.support.policies import adding, changed
from tests.support.recovery import REPOSITORY, decision, hold, restart, states, yank
from tests.support.world import Story

pytestmark = pytest.mark.slow

MIB = 2**20
POLICY = """
version = 1
sources.stable = { repository = "acme/pytorch", refs = ["release/{version}"] }
sources.tags = { repository = "acme/wheels", refs = ["v{version}"] }
families.gfx94X = { runners = { linux = "linux-gfx942" } }

[workflows.linux]
file = "build.yml"
platform = "linux"
inputs = { id = "{id}", python = "{python}", ref = "{ref}" }

[channels.nightly]
on = ["ref"]
workflows = ["linux"]
python = ["3.12"]
sources = ["stable"]
staging = "s3://wheels/staging/"
staging_url = "https://wheels.example.com/staging/"
release = "s3://wheels/nightly/"
release_url = "https://wheels.example.com/nightly/"
"""
PACKAGES = 'packages = ["torch", "kernels"]'
CUDA = ["nvidia-cublas>=13", "nvidia-cudnn>=9", "cuda-toolkit[cudart,nvrtc]>=13"]
USUAL = {"size": 4 * MIB, "requires": CUDA, "code": ["gfx942", "gfx950"], "kernels": True}
_numbers = itertools.count(300)


def dist(folder, *, size, requires, code, kernels, version=None, kernels_need=(), **more):
    """`more` are further options of the wheel of kernels."""
    version = version or f"0.29.1.dev{next(_numbers)}"
    own = more.pop("kernels_version", version)
    pin = [f"kernels=={own}"] * kernels
    wheel_with(
        folder, {"torch/_c.so": elf(bundle(*code))}, "torch", version, requires=requires + pin
    )
    if kernels:
        wheel_with(folder, {}, "kernels", own, size=size, requires=kernels_need, **more)


async def play(run, **changes):
    for cell in run.cells:
        cell.stage = partial(cell.stage_from, partial(dist, **USUAL | changes), cell.commit)
    await run.finish()
    return run


async def built(world, **changes):
    return await play(await world.new_ref(), **changes)


async def latest_state(world):
    return (await states(world))[0]


def text(run):
    return run.summary.replace("\\", "")


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"size": 0}, "kernels has shrunk from 4.0 MiB to 0.0 MiB"),
        ({"size": 2 * MIB - 9999}, "kernels has shrunk from 4.0 MiB to 2.0 MiB"),
        ({"size": 13 * MIB}, "kernels has grown from 4.0 MiB to 13.0 MiB"),
        ({"requires": []}, "torch no longer brings in cuda-toolkit, cuda-toolkit[cudart]"),
        ({"requires": [*CUDA[:2], "cuda-toolkit[cudart]"]}, "brings in cuda-toolkit[nvrtc]."),
        ({"requires": [*CUDA[1:], f"{CUDA[0]}; os_name == 'nt'"]}, "brings in nvidia-cublas."),
        ({"kernels": False}, "has no wheel of kernels"),
        ({"code": ["gfx942"]}, "lost its GPU code for gfx950. It has gfx942."),
        ({"code": []}, "lost its GPU code for gfx942, gfx950. It has none."),
        ({"version": "0.3.1.dev35"}, "to 0.3.1.dev35. pip will keep taking 0.29.1.dev"),
        ({"version": "0.29.1.dev2"}, "to 0.29.1.dev2. pip will keep taking"),
        ({"version": "0.29.0.post1"}, "to 0.29.0.post1. pip will keep taking"),
    ],
)
async def test_a_surprise_needs_one_approval_and_is_then_the_baseline(
    idle_world, changes, difference
):
    world = await idle_world.start(with_known_good(policy=POLICY))
    await built(world)
    first = versions(world, "gfx94X")
    run = await built(world, **changes)
    assert (await latest_state(world), versions(world, "gfx94X")) == ("unapproved", first)
    assert difference in text(run)

    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()
    assert await latest_state(world) == "released"
    assert versions(world, "gfx94X") != first

    following = {"version": changes["version"] + "+2"} if "version" in changes else {}
    await built(world, **changes | following)
    assert await states(world) == ["released"] * 3


@pytest.mark.parametrize(
    "changes",
    [
        {"size": 11 * MIB, "code": ["gfx942", "gfx950", "gfx1201"]},
        {"size": 2 * MIB + 9999, "requires": [*(x.replace(">=", ">=1") for x in CUDA), "numpy"]},
        {"requires": [], "kernels_need": CUDA},
    ],
)
async def test_an_ordinary_change_in_size_or_requirements_ships_without_approval(
    idle_world, changes
):
    world = await idle_world.start(POLICY)
    await built(world)
    await built(world, **changes)
    assert await states(world) == ["released"] * 2


async def test_the_check_shows_every_difference_and_a_yanked_release_is_no_baseline(idle_world):
    world = await idle_world.start(POLICY)
    await built(world, size=0)
    run = await built(world, requires=[], version="0.1")
    assert all(x in text(run) for x in ("has grown", "no longer brings", "goes back"))

    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await world.settle()
    await yank(world, run.run.id)
    await hold(world, on=False)
    await built(world, size=0)
    assert await latest_state(world) == "released"


async def test_a_project_that_the_tests_no_longer_install_is_a_surprise(idle_world):
    world = await idle_world.start(adding("workflows.linux", PACKAGES, POLICY))
    await built(world)
    run = await world.new_ref()
    whole = run.cell.evidence
    run.cell.evidence = lambda *x, **y: (e := whole(*x, **y)).replace(installed=e.installed[1:])
    await play(run)
    assert await latest_state(world) == "unapproved"
    assert "No test installed kernels, as one did" in text(run)


async def test_data_missing_from_the_baseline_receipt_is_not_counted_as_a_surprise(idle_world):
    world = await idle_world.start(POLICY)
    await built(world)
    [old] = await world.db.promotions.find()
    [cell] = old.receipt.cells
    files = tuple(x.replace(dependencies=None, gpu_code=None, requires=None) for x in cell.files)
    receipt = old.receipt.replace(cells=(cell.replace(files=files),))
    await world.db.promotions.set(old.id, receipt=receipt)
    await built(world, requires=[], code=[])
    assert await states(world) == ["released"] * 2


async def test_a_new_tag_is_compared_with_the_tag_before_it(idle_world):
    policy = changed('on = ["ref"]', 'observe = ["push"]\nship_tags = true', POLICY)
    world = await idle_world.start(changed('["stable"]', '["tags"]', policy))
    terms, head = world.terms("nightly", "linux"), world.repo.head()

    async def tagged(version, **changes):
        world.repo.move(f"refs/tags/v{version}", head, "octocat")
        run = world.repo.start_run("build.yml", event="push", branch=f"v{version}")
        cell = Pipeline(run, terms, world.clock, "3.12", f"v{version}", ["gfx94X"], commit=head.sha)
        await play(Story(world, run, [cell]), version=version, **changes)
        return await latest_state(world)

    assert await tagged("1.9.0", requires=[]) == "released"
    assert await tagged("1.10.0") == "released"
    assert await tagged("1.9.1", requires=[]) == "released"
    assert await tagged("1.11.0", requires=[]) == "unapproved"


@pytest.mark.parametrize("tag", ["py3-none-any", LINUX])
async def test_a_wheel_is_compared_with_the_previous_one_even_if_its_wheel_tag_changed(
    idle_world, tag
):
    world = await idle_world.start(POLICY)
    await built(world, tag="cp39-abi3-manylinux_2_28_x86_64")
    assert "kernels has shrunk" in text(await built(world, size=0, tag=tag))


async def test_a_file_that_keep_released_keeps_is_no_surprise(idle_world):
    world = await idle_world.start(adding("workflows.linux", 'keep_released = ["kernels"]', POLICY))
    for size in (4 * MIB, 0, 0):
        await built(world, kernels_version="1.0", size=size)
    assert await states(world) == ["released"] * 3


async def test_dropping_spirv_code_is_not_counted_as_losing_an_architecture(idle_world):
    world = await idle_world.start(POLICY)
    await built(world, code=["gfx942", "amdgcnspirv"])
    await built(world)
    assert await states(world) == ["released"] * 2


async def test_the_baseline_survives_a_database_loss(idle_world):
    world = await idle_world.start(POLICY)
    await built(world)
    await restart(world, restored=False)
    await world.settle()
    assert "no longer brings in" in text(await built(world, requires=[]))


async def test_a_family_with_its_own_store_keeps_its_baseline_when_the_family_list_changes(
    idle_world,
):
    policy = changed('/nightly/"', '/nightly/{family}/"', POLICY)
    policy = adding("workflows.linux", 'build_job = "Build {family}"', policy)
    other = 'families.gfx950 = { runners = { linux = "linux-gfx950" } }\n'
    world = await idle_world.start(changed("\n[workflows", f"{other}[workflows", policy))

    async def built_apart(**changes):
        run = await world.new_ref()
        whole, version = run.cell, f"1.{next(_numbers)}"
        run.cells = [replace(whole, families=[each]) for each in whole.families]
        return await play(run, version=version, **changes)

    await built_apart()
    await world.change_policy(policy)
    assert "lost its GPU code for gfx942" in text(await built_apart(code=[]))


async def test_wheels_of_one_version_with_other_requirements_need_one_approval(idle_world):
    world = await idle_world.start(changed('["3.12"]', '["3.12", "3.13"]', POLICY))

    async def night(version, extra):
        world.source.push("release/2.14")
        await world.settle()
        for run in world.repo.runs[-2:]:
            story = await world.story(run)
            python = story.cell.python
            tag = "cp{0}-cp{0}-linux_x86_64".format(python.replace(".", ""))
            requires = [f"{extra}>={version}"] * (python == "3.13")
            make = partial(wheel_with, members={}, version=version, tag=tag, requires=requires)
            story.cell.stage = partial(story.cell.stage_from, make)
            await story.finish()
        return story

    run = await night("1", "triton")
    assert sorted(await states(world)) == ["released", "unapproved"]
    assert "differ in their requirements: triton>=1" in text(run)
    await approval.promote(world.context, REPOSITORY, run.run.id, decision(world))
    await night("2", "triton")
    assert await states(world) == ["released"] * 4
