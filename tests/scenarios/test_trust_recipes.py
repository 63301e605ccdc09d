"""The two ways of docs/adopting.md to let nightlies ship, on config/therock.toml."""

import os
import re
import subprocess

import pytest
import yaml

from bot.builds.adopt import unclaimed_runs
from bot.examples import example
from bot.sandbox.pipeline import Pipeline
from tests.support.examples import blocks
from tests.support.generator import generate_pages
from tests.support.http_stub import serving_folder
from tests.support.policies import changed
from tests.support.recovery import REPOSITORY, states
from tests.support.runner import evaluate, expand
from tests.support.world import Story

pytestmark = pytest.mark.slow

_, TRUSTING, DISPATCHING = blocks("adopting.md", "toml")
*_, TRIGGER, WRAPPER, WAIT = map(yaml.safe_load, blocks("adopting.md", "yaml"))
ONE_PYTHON = re.sub(r'(?m)^python = \["3.10".*', 'python = ["3.12"]', example("therock.toml"))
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
    mint, trigger = TRIGGER["steps"]
    context = {"github.event_name": event, "github.token": "github-actions[bot]"}
    if evaluate(mint["if"], context):
        context[f"steps.{mint['id']}.outputs.token"] = "nightly-starter[bot]"
    return evaluate(trigger["with"]["token"], context)


async def test_only_what_the_schedule_starts_with_their_apps_token_ships_by_itself(idle_world):
    world = await idle_world.start(behind_their_index(merged(TRUSTING)))
    terms = world.terms("nightly", "linux-fanout")

    async def night(stream, by):
        title = TITLE.format(stream)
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
    # PyYAML reads the key `on` as true.
    offered = {*WRAPPER[True]["workflow_dispatch"]["inputs"], "amdgpu_families", *keys[1:]}
    assert run.inputs.keys() <= offered

    story = await world.story(run)
    story.cell.requires = ["rocm==10.1"]
    await story.finish()
    await generate(world)

    assert [receipt.run_id for receipt in world.receipts("nightly")] == [run.id]
    assert await unclaimed_runs(world.db, REPOSITORY) == []


def test_a_run_waits_for_the_rocm_of_its_own_platform(tmp_path):
    [step] = WAIT
    wheel = expand(step["env"]["WHEEL"], {"inputs.rocm_version": "10.1"})
    (page := tmp_path / "nightly/rocm-sdk-core/index.html").parent.mkdir(parents=True)
    page.write_text(wheel.replace("linux_x86_64", "win_amd64"))
    publishing = f'sleep() {{ echo waited; echo "$WHEEL" >> {page}; }}\n'

    with serving_folder(tmp_path) as url:
        script = publishing + changed("https://wheels.example.com/", url, step["run"])
        environ = {"PATH": os.environ["PATH"], "WHEEL": wheel}
        said = subprocess.check_output(["bash", "-ec", script], env=environ, text=True, timeout=20)

    assert said.count("waited") == 1
