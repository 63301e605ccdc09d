"""config/therock-final.yml: one run rewrites every Python of a verified candidate."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bot.examples import example
from bot.policy.load import load_policy
from bot.sandbox.wheels import make_wheel
from tests.scenarios.test_rewritten_release import FINAL, STABLE
from tests.support.candidates import REF, approve, candidate, play_suite, suites, take
from tests.support.examples import ROOT, tool
from tests.support.generator import generate_pages
from tests.support.policies import adding
from tests.support.real_jobs import PYTHON, real_job

WORKFLOW = example("therock-final.yml")
# A stand-in for their rewriter. It fails unless the list names the wheel that gfx1151 shares.
REWRITER = f"""#!{sys.executable}
import shutil, sys
from pathlib import Path
sys.path.insert(0, {str(ROOT)!r})
from tests.scenarios.test_rewritten_release import rewrite
assert sys.argv[-1] == "gfx1151,gfx115x,gfx942", sys.argv
rewrite(Path(shutil.move("dist", "old")), Path("dist"), "0rc1", "0")
"""


def test_the_final_workflow_passes_actionlint_and_its_policy_loads(tmp_path):
    (file := tmp_path / "final.yml").write_text(WORKFLOW)
    done = subprocess.run([tool("actionlint"), file], capture_output=True, text=True)
    more = "".join(re.findall(r"(?m)^#   (\[.*\n|\w+ = .*\n)", WORKFLOW))
    channels = load_policy(f"{example('therock.toml')}\n{more}").channels

    assert done.returncode == 0, done.stdout
    assert channels["stable"].families == channels[channels["stable"].rewrites].families


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.slow
async def test_the_final_workflow_ships_each_python_linked_to_its_own_candidate(idle_world):
    policy = adding("workflows.final", "fan_out = true", STABLE.replace("3.12", PYTHON))
    world = await idle_world.start(adding("channels.stable", 'scope = "cell"', policy))
    await take(world, await candidate(world, "linux"))
    await play_suite(world, *suites(world))
    sources = {each.cells[0].python: each.id for each in world.receipts("verified")}
    stable, verified = (world.policy.channels[name] for name in ("stable", "verified"))
    make_wheel(world.stores / "sdk/setuptools", "setuptools", "80")
    generate_pages(world.stores / "sdk")
    steps = yaml.safe_load(WORKFLOW)["jobs"]["rewrite"]["steps"]
    script = next(each["run"] for each in steps if each.get("id") == "stage")
    script = script.replace("s3://example-verified/verified/", verified.release)
    script = script.replace(
        "s3://example-wheels/staging/stable/",
        f"{stable.staging} --url {stable.staging_url} --manifest manifest/",
    )

    run = world.repo.start_run("final.yml", event="workflow_dispatch")
    with real_job(world, run, "rewrite") as job:
        whole = f'#!/bin/sh\nexec {Path(sys.executable).with_name("wheelgate")} "$@"'
        for folder in ("whole/bin", "env/bin"):
            program(job.folder / folder / "wheelgate", whole)
        program(job.folder / "rewriter/bin/python", REWRITER)
        job.variables |= {"RECEIPTS": " ".join(sources.values()), "PLATFORM": "linux", "REF": REF}
        job.variables |= {"FAMILIES": ";".join(stable.families), "INDEX": f"{world.index_url}sdk/"}
        await job.step("bash", "-ec", script)
        outputs = dict(x.split("=", 1) for x in (job.folder / "outputs").read_text().splitlines())
    for family in stable.families:
        with real_job(world, run, f"smoke {family}") as job:
            [device] = world.policy.families[family].devices
            wanted = f"torch[device-{device}]=={outputs['torch_version']}"
            await job.pip(outputs["index_url"], wanted)
            labels = ["--platform", "linux", "--ref", REF, "--family", family]
            await job.test(labels, "python", "-c", "import torch")
    await approve(world, run)

    cells = [cell for each in world.receipts("stable") for cell in each.cells]
    assert {cell.python: cell.rewritten_from for cell in cells} == sources
    assert await world.pip_install("torch[device-gfx1151]", "stable", "3.10") == FINAL
