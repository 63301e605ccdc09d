"""Which other runs a release candidate's test suite covers."""

import pytest

from bot.sandbox.pipeline import Pipeline
from tests.support.candidates import RC1, REF, VERIFIED, approve, cells_in, play_suite, suites, take

pytestmark = [pytest.mark.scenario, pytest.mark.slow]
LINUX = [("linux", "3.10"), ("linux", "3.12")]
SCRIPTS = {"ROCm/TheRock": "a" * 40}


async def build(world, platform, *, broken=None, commit="c" * 40, sources=SCRIPTS):
    """Release a run to prerelease. The Python `broken` is not built."""
    terms = world.terms("prerelease", platform)
    run = world.repo.start_run(terms.workflow.file, event="workflow_dispatch")
    for python in (each for each in terms.channel.python if each != broken):
        cell = Pipeline.of(run, terms, world.clock, terms.cell(python, REF))
        cell.version = RC1
        job = cell.build(upload=False)
        cell.upload(cell.manifest.replace(commit=commit, sources=sources), at=job.completed_at)
        cell.play(only=None if python == "3.12" else ())
    await approve(world, run)
    return run


async def test_a_rebuild_on_the_suites_platform_needs_a_suite_of_its_own(idle_world):
    world = await idle_world.start(VERIFIED)
    first, again = await build(world, "linux", broken="3.10"), await build(world, "linux")
    runs = {x.cells[0].python: x.run_id for x in world.receipts("prerelease")}
    assert runs == {"3.12": first.id, "3.10": again.id}

    await take(world, first, again)
    await play_suite(world, *suites(world))

    assert cells_in(world, "verified") == [("linux", "3.12")]


@pytest.mark.parametrize(
    ("both", "windows", "cells"),
    [
        ({}, {"sources": SCRIPTS | {"acme/only-here": "b" * 40}}, 4),
        ({}, {"sources": {"rocm/therock": "b" * 40}}, 2),
        ({"commit": None}, {}, 2),
    ],
)
async def test_a_suite_covers_another_platform_only_if_built_from_the_same_commits(
    idle_world, both, windows, cells
):
    world = await idle_world.start(VERIFIED)
    linux = await build(world, "linux", **both)
    await take(world, linux, await build(world, "windows", **both | windows))

    await play_suite(world, *suites(world))

    found = cells_in(world, "verified")
    assert (found[:2], len(found)) == (LINUX, cells)
