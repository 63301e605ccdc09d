"""A release candidate's way through config/therock.toml, from its builds to the full suite."""

import re

import pytest

from bot.examples import example
from bot.sandbox.pipeline import Pipeline
from tests.support.candidates import RC1, REF, approve, cells_in, play_suite, suites, take
from tests.support.generator import generate_pages

pytestmark = pytest.mark.slow


async def test_a_suite_on_one_python_promotes_both_platforms_and_an_untested_python(idle_world):
    families = 'families = ["gfx94X-dcgpu", "gfx1151"]'
    policy = re.sub(r'(?m)^families = \["gfx94X.*', families, example("therock.toml"))
    policy = re.sub(r'(?m)^python = .*"3.12", .*', f'python = ["3.10", "3.12"]\n{families}', policy)
    world = await idle_world.start(policy)

    async def generate(channel):
        generate_pages(world.stores / channel)
        await world.skip(600)

    async def build(platform):
        terms = world.terms("prerelease", f"{platform}-fanout")
        title = "Multi-Arch Release PyTorch Wheels (all, prerelease, 10.1.0rc1)"
        run = world.repo.start_run(terms.workflow.file, event="workflow_dispatch", title=title)
        for python in terms.channel.python:
            cell = Pipeline.of(run, terms, world.clock, terms.cell(python, REF))
            cell.version, cell.commit = RC1, "c" * 40
            cell.play(only=None if python == "3.12" else ())
        await approve(world, run)
        await generate("prerelease")
        return run

    await take(world, await build("linux"), await build("windows"))
    [suite] = suites(world)
    assert suite.inputs["pytorch_git_repo"] == "ROCm/pytorch"
    assert (suite.inputs["python_version"], cells_in(world, "verified")) == ("3.12", [])

    await play_suite(world, suite)
    for _ in ("the tested cell", "the others"):
        await generate("verified")

    assert cells_in(world, "verified") == cells_in(world, "prerelease")
    assert len(cells_in(world, "verified")) == 4
