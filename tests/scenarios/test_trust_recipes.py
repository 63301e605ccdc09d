"""The two ways of docs/adopting.md to let nightlies ship, on config/therock.toml."""

import re

import pytest
import yaml

from bot.builds.adopt import unclaimed_runs
from bot.examples import example
from bot.sandbox.pipeline import Pipeline
from tests.support.examples import blocks
from tests.support.generator import generate_pages
from tests.support.policies import changed
from tests.support.recovery import REPOSITORY, states
from tests.support.runner import evaluate
from tests.support.world import Story

pytestmark = pytest.mark.slow

TRUSTING = blocks("adopting.md", "toml")[1]
TRIGGER = yaml.safe_load(blocks("adopting.md", "yaml")[-1])
DISPATCHING = """\
[channels.nightly]
on = ["variable"]
variables.stream = "nightly"
variables.rocm = { newest = "rocm", index = "https://nightly.example.com/nightly/" }

[workflows.linux-fanout.inputs]
wheelgate_id = "{id}"
pytorch_git_ref = "{ref}"
amdgpu_families = "{families}"
release_type = "{stream}"
rocm_version = "{rocm}"
"""
ONE_PYTHON = re.sub(r'(?m)^python = .*"3.12", .*', 'python = ["3.12"]', example("therock.toml"))
POLICY = re.sub(r"(?m)^known_good.*\n", "", ONE_PYTHON)
TITLE = "Multi-Arch Release Linux PyTorch Wheels (gfx1151, {}, 10.1)"
SWEEP = 3600


def merged(lines, replacing=""):
    return re.sub(rf"\[channels.nightly\].*\n{replacing}", lambda _: lines, POLICY)


async def generate(world):
    generate_pages(world.stores / "nightly", world.stores / "all")
    await world.skip(SWEEP)


def behind_their_index(policy):
    return changed("example.com/nightly/", "example.com/all/", policy)


def actor(event):
    """Who GitHub says started the run, when `event` started the job of the recipe."""
    [trigger] = TRIGGER["steps"]
    context = {"github.event_name": event, "github.token": "github-actions[bot]"}
    if evaluate(TRIGGER["environment"], context):
        context["secrets.STARTER_TOKEN"] = "nightly-starter"
    return evaluate(trigger["with"]["token"], context)


async def test_only_scheduled_nightlies_started_with_the_trusted_token_ship_unapproved(idle_world):
    world = await idle_world.start(behind_their_index(merged(TRUSTING)))

    async def night(stream, by):
        terms, title = world.terms(stream, "linux-fanout"), TITLE.format(stream)
        run = world.repo.start_run(
            terms.workflow.file, event="workflow_dispatch", actor=by, title=title
        )
        cell = Pipeline.of(run, terms, world.clock, terms.cell("3.12", "release/2.13"))
        await (story := Story(world, run, [cell])).finish()
        return story

    by_hand = await night("nightly", actor("workflow_dispatch"))
    await night("dev", actor("schedule"))
    assert await states(world) == ["unapproved", "unapproved"]
    assert "who is not in trusted_actors" in by_hand.summary
    assert world.released("nightly") == world.released("dev") == []

    scheduled = await night("nightly", actor("schedule"))
    await generate(world)

    assert [receipt.run_id for receipt in world.receipts("nightly")] == [scheduled.run.id]
    assert await world.pip_install("torch[device-gfx1151]", "nightly") == scheduled.torch_version


async def test_a_new_rocm_starts_the_release_workflows_and_their_builds_ship(idle_world):
    def publish(*versions):
        (page := world.stores / "all/rocm/index.html").parent.mkdir(parents=True, exist_ok=True)
        page.write_text("".join(f'<a href="/core/rocm-{v}.tar.gz">rocm</a>' for v in versions))

    world = idle_world
    channel, inputs = DISPATCHING.split("\n\n")
    policy = merged(f"{channel}\n", "observe.*\nrun_name.*\n")
    policy = re.sub(r"(?s)\[channels.fanout\].*?\n\n", "", policy)
    publish("10.0")
    await world.start(behind_their_index(policy + inputs + inputs.replace("linux", "windows")))
    for ref in ("release/2.11", "release/2.13"):
        world.github.repositories["rocm/pytorch"].push(ref)
    await world.skip(SWEEP)
    assert world.repo.runs == []

    publish("10.0", "10.1")
    await world.skip(SWEEP)
    await world.skip(SWEEP)

    keys = ("pytorch_git_ref", "release_type", "rocm_version")
    sent = [tuple(run.inputs[key] for key in keys) for run in world.repo.runs]
    assert sent == [("release/2.13", "nightly", "10.1")] * 2
    [run] = (each for each in world.repo.runs if "gfx94X" in each.inputs["amdgpu_families"])
    assert "gfx90c" not in run.inputs["amdgpu_families"]

    story = await world.story(run)
    story.cell.requires = ["rocm==10.1"]
    await story.finish()
    await generate(world)

    assert [receipt.run_id for receipt in world.receipts("nightly")] == [run.id]
    assert await unclaimed_runs(world.db, REPOSITORY) == []
