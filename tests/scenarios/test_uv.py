"""From `stage` through real uv and pytest to the release, with no install report."""

import sys

import pytest

from bot.sandbox.wheels import build_wheels
from tests.support.policies import adding, changed
from tests.support.runner import Runner

pytestmark = pytest.mark.slow

PYTHON = "{}.{}".format(*sys.version_info)
VERSION = "2.14.0+rocm10.1"
POLICY = changed(
    'python = ["3.12"]',
    f'python = ["{PYTHON}"]',
    adding("workflows.linux", 'must_install = ["torch", "torchaudio"]'),
)
CELL = f"--platform linux --python {PYTHON} --ref release/2.14"
INSTALL = "uv pip install --quiet --no-config --no-cache --python env/bin/python --index-url $INDEX"
WHOLE = f'{INSTALL} "torch[device-$DEVICE]" torchaudio'


def upload(output, path):
    return {
        "uses": "actions/upload-artifact@v5",
        "with": {"name": f"${{{{ steps.it.outputs.{output} }}}}", "path": path},
    }


@pytest.mark.parametrize(
    ("install", "test", "cause"),
    [
        (WHOLE, "assert True", None),
        (f"{INSTALL} torch torchaudio", "assert True", "gfx1151 did not install amd_torch_device"),
        (f'{INSTALL} "torch[device-$DEVICE]"', "assert True", "the staged torchaudio"),
        (
            f"{WHOLE}; echo 'patched = 1' >> env/lib/*/site-packages/torch/__init__.py",
            "assert True",
            "whose installed files are not the staged ones",
        ),
        (WHOLE, "assert False", "1 test failed in gfx1151"),
    ],
    ids=["whole", "no device wheel", "no torchaudio", "patched", "failure ignored"],
)
async def test_a_build_ships_only_if_uv_installed_it_and_it_passed(
    idle_world, tmp_path, install, test, cause
):
    world = await idle_world.start(POLICY)
    story = await world.new_ref()
    cell, channel = story.cell, world.policy.channels["nightly"]

    async def play(family, script, upload_step, **environ):
        world.clock.advance(1)
        job = cell.job(family).start()
        runner = Runner(tmp_path / str(job.id), story.run, {}, index_url=world.index_url)
        runner.set(environ)
        done = await runner.steps([{"name": "Run", "id": "it", "run": script}, upload_step])
        assert set(done.values()) == {"success"}, runner.log
        job.finish("success", steps=cell.steps("success"))
        return runner.context

    devices = {name: family.devices[0] for name, family in world.policy.families.items()}
    wheels = {"devices": list(devices.values()), "packages": ["torch", "torchaudio"]}
    build_wheels(tmp_path / "dist", platform="linux", python=PYTHON, version=VERSION, **wheels)
    stage = (
        f"wheelgate stage {tmp_path}/dist --to {channel.staging} --url {channel.staging_url} "
        f"{CELL} --families '{';'.join(devices)}' --manifest manifest.json"
    )
    staged = await play(None, stage, upload("manifest_artifact", "manifest.json"))
    for family, how, what in [("gfx94X", WHOLE, "assert True"), ("gfx1151", install, test)]:
        script = f"""
            python -m venv env
            {how}
            echo 'def test_add(): {what}' > test_add.py
            python -m pytest --junitxml=report.xml || true
            PYTHONPATH= wheelgate evidence --environment env/bin/python --junit report.xml \\
                {CELL} --family {family} --out evidence.json
        """
        evidence = upload("evidence_artifact", "evidence.json")
        index = staged["steps.it.outputs.index_url"]
        await play(family, script, evidence, DEVICE=devices[family], INDEX=index)
    await story.finish()

    if cause:
        assert cause in story.summary.replace("\\", "")
        assert world.released() == []
    else:
        [receipt] = world.receipts()
        installers = {f.name.partition("-")[0]: f.installed_by for f in receipt.cells[0].files}
        assert installers["torch"] == installers["torchaudio"] == ("gfx94X", "gfx1151")
        assert installers["amd_torch_device_gfx1151"] == ("gfx1151",)
        assert installers["amd_torch_device_gfx906"] == ()
