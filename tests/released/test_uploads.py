"""A workflow that still installs 4b1bd8c for `stage` and `evidence` works with today's server."""

import json

from tests.released import saved, saved_store

NAMES = saved.read_json("uploads/artifact-names.json")


async def test_old_evidence_of_a_failure_blocks_and_old_evidence_of_a_pass_ships(idle_world, s3):
    world = idle_world
    saved_store.restore(s3, saved.read_json("uploads/store.json"))
    world.configure(store=saved_store.STORE)
    world.push_policy(saved.read_text("uploads/policy.toml"))
    await world.rig.start()
    run = world.repo.start_run("build.yml", run_id=4711)

    def play(job, file):
        world.clock.advance(2)
        job.start()
        text = saved.read_text(f"uploads/{file}").replace(saved.MINIO, s3.endpoint)
        text = text.replace('"run_attempt": 1', f'"run_attempt": {run.attempt}')
        run.upload_artifact(NAMES[file], {file: text})
        return job.finish()

    play(run.add_job("Build | py 3.12 | release/2.14"), "manifest.json")
    test = play(run.add_job("Test | gfx94X"), "evidence-failed.json")
    run.finish()
    await world.settle()

    assert world.repo.checks[-1].conclusion == "failure"
    assert "1 test failed in gfx94X's 'failed.xml'" in world.repo.checks[-1].output["summary"]
    assert saved_store.keys(s3, "nightly/") == []

    test.rerun()
    play(run.job(test.name), "evidence-passed.json")
    run.finish()
    await world.settle()

    [key] = saved_store.keys(s3, "nightly/_wheelgate/receipts/")
    [cell] = json.loads(saved_store.read(s3, key))["cells"]
    manifest = saved.read_json("uploads/manifest.json")
    assert cell["commit"] == manifest["commit"]
    assert [(each["family"], each["tests"]) for each in cell["targets"]] == [("gfx94X", 2)]
    assert {f["sha256"] for f in cell["files"]} == {f["sha256"] for f in manifest["files"]}
    index = f"{s3.endpoint}/{saved_store.BUCKET}/nightly/"
    installed = await world.pip(index, "torch[device-gfx942]", platform="linux", python="3.12")
    assert installed == dict.fromkeys(["torch", "amd-torch-device-gfx942"], "2.14.0+rocm7.1")
