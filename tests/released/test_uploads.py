"""A workflow that installs an old `stage` and `evidence` works with today's server."""

import json

import pytest
from pydantic import TypeAdapter

from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest
from tests.released import saved, saved_store
from tests.released.growth import lost_values
from tests.released.saved import FIRST, SECOND
from tests.support.policies import adding

UPLOADS = {
    f"{files.commit}-{name}": files.read_text(f"uploads/{name}")
    for files in (FIRST, SECOND)
    for name in files.read_json("uploads/artifact-names.json")
}


@pytest.mark.parametrize("name", UPLOADS)
def test_an_old_file_is_read_whole(name):
    form = TypeAdapter(Manifest if "manifest" in name else Evidence)
    again = form.dump_json(form.validate_json(UPLOADS[name]))

    assert lost_values(json.loads(UPLOADS[name]), json.loads(again)) == []


async def fail_then_pass(world, s3, files, jobs):
    """Play jobs with their old files, and return the released cell. The last job fails once."""
    saved_store.restore(s3, files.read_json("uploads/store.json"))
    world.configure(store=saved_store.STORE)
    # The changelog's step for a suite that skips a whole module, as that of 2de6d4b does.
    step = "min_tests = 1" if files is SECOND else ""
    world.push_policy(adding("workflows.linux", step, files.read_text("uploads/policy.toml")))
    await world.rig.start()
    run = world.repo.start_run("build.yml", run_id=4711)
    names = files.read_json("uploads/artifact-names.json")

    def play(job, file):
        world.clock.advance(2)
        job.start()
        world.clock.advance(60)
        text = files.read_text(f"uploads/{file}").replace(saved.MINIO, s3.endpoint)
        text = text.replace('"run_attempt": 1', f'"run_attempt": {run.attempt}')
        run.upload_artifact(names[file], {file: text})
        return job.finish()

    *_, test = [play(run.add_job(name), file) for name, file in jobs.items()]
    run.finish()
    await world.settle()

    assert world.repo.checks[-1].conclusion == "failure"
    assert "failed.xml" in world.repo.checks[-1].output["summary"]
    assert saved_store.keys(s3, "nightly/") == []

    test.rerun()
    play(run.job(test.name), "evidence-passed.json")
    run.finish()
    await world.settle()

    assert world.repo.checks[-1].conclusion == "success", world.repo.checks[-1].output
    [key] = saved_store.keys(s3, "nightly/_wheelgate/receipts/")
    [cell] = json.loads(saved_store.read(s3, key))["cells"]
    manifest = files.read_json("uploads/manifest.json")
    assert cell["commit"] == manifest["commit"]
    assert {f["sha256"] for f in cell["files"]} == {f["sha256"] for f in manifest["files"]}
    index = f"{s3.endpoint}/{saved_store.BUCKET}/nightly/"
    installed = await world.pip(index, "torch[device-gfx942]", platform="linux", python="3.12")
    assert installed["torch"] == installed["amd-torch-device-gfx942"] == "2.14.0+rocm7.1"
    return cell


async def test_the_files_of_4b1bd8c_block_and_then_ship(idle_world, s3):
    jobs = {
        "Build | py 3.12 | release/2.14": "manifest.json",
        "Test | gfx94X": "evidence-failed.json",
    }
    cell = await fail_then_pass(idle_world, s3, FIRST, jobs)

    assert [(each["family"], each["tests"]) for each in cell["targets"]] == [("gfx94X", 2)]


async def test_the_files_of_2de6d4b_block_and_then_ship(idle_world, s3):
    jobs = {
        "Build | py 3.12 | release/2.14 | 7.1": "manifest.json",
        "Test | gfx94X | 2 | 3.11": "evidence-environment.json",
        "Test | gfx94X | 1 | 3.11": "evidence-failed.json",
    }
    cell = await fail_then_pass(idle_world, s3, SECOND, jobs)

    [target] = cell["targets"]
    assert (target["tests"], len(target["legs"])) == (4, 2)
    assert (cell["axes"], cell["sources"]) == ({"sdk": "7.1"}, {"acme/triton": "decaf000" * 5})
