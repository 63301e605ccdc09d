"""JAX's plug-in and the ROCm SDK, with their own names, tags and requirements."""

import io
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import pytest

from bot.sandbox.pipeline import Pipeline
from bot.sandbox.wheels import make_wheel, wheel_tag
from tests.support.candidates import approve
from tests.support.real_jobs import PYTHON, real_job

pytestmark = [pytest.mark.scenario, pytest.mark.slow]
CONFIG = Path(__file__).parents[2] / "config"
ROCM = "10.1.0a20260821"
JAX, JAX_REF = f"0.10.2+rocm{ROCM}", "rocm-jaxlib-v0.10.2"
DEVICES = {"gfx94X-dcgpu": "gfx942", "gfx1151": "gfx1151"}


def build_jax(dist, python):
    needs = {"requires": [f"jax-rocm10-pjrt=={JAX}"], "extras": {"with-rocm": ["rocm[libraries]"]}}
    tag = wheel_tag("linux", python).replace("linux", "manylinux_2_27")
    make_wheel(dist, "jax-rocm10-plugin", JAX, tag=tag, **needs)
    make_wheel(dist, "jax-rocm10-pjrt", JAX, tag="py3-none-manylinux_2_27_x86_64", salt=python)


class JaxCell(Pipeline):
    def job(self, family=None, leg=()):
        name = f"Build | py {self.python} | jax {self.ref}"
        if family:
            subset = f"medium | {dict(leg)['subset']}"
            name = f"Test | {family} | {subset} / Test JAX | {subset} | {family}"
        name = f"build_jax_wheels / Release | py {self.python} | JAX 0.10.2 / {name}"
        return next((x for x in self.run.jobs if x.name == name), None) or self.run.add_job(name)

    def stage(self):
        return self.stage_from(partial(build_jax, python=self.python))


async def test_every_python_of_jax_ships_with_one_pjrt_wheel(idle_world):
    world = await idle_world.start((CONFIG / "therock-jax.toml").read_text())
    terms = world.terms("nightly", "jax")
    title = f"Multi-Arch Release Linux JAX Wheels (nightly, {ROCM}, Multiarch)"
    run = world.repo.start_run(terms.workflow.file, event="workflow_dispatch", title=title)
    for python in terms.channel.python:
        cell = JaxCell.of(run, terms, world.clock, terms.cell(python, JAX_REF))
        cell.play(failing=["gfx94X-dcgpu"] * (python == "3.14"))
    await approve(world, run)

    receipts = world.receipts()
    assert sorted(x.cells[0].python for x in receipts) == ["3.11", "3.12", "3.13"]
    shared = [file for each in receipts for file in each.files if "pjrt" in file.name]
    assert len({file.sha256 for file in shared}) == 1
    assert sorted((x.kept, bool(x.installed_by)) for x in shared) == [(0, 1), (1, 0), (1, 0)]
    [pjrt] = [name for name in world.released("jax") if "pjrt" in name]
    assert pjrt == f"jax_rocm10_pjrt-{JAX}-py3-none-manylinux_2_27_x86_64.whl"
    with real_job(world, run, "a user") as user:
        await user.pip(terms.channel.release_url, "--pre", "jax-rocm10-plugin")
        await user.step("python", "-c", "import jax_rocm10_plugin, jax_rocm10_pjrt")


PYTEST = ["python", "-m", "pytest", "-q", "--pyargs", "rocm_sdk", "--junitxml=sdk.xml"]
SELF_TEST = """
import sys, unittest, rocm_sdk_core

class Core(unittest.TestCase):
    def test_version(self):
        self.assertTrue(rocm_sdk_core.__version__)

def main():
    suite = unittest.TestLoader().loadTestsFromTestCase(Core)
    sys.exit(not unittest.TextTestRunner().run(suite).wasSuccessful())
"""


def build_rocm_sdist(dist, salt=""):
    """`rocm`, whose own backend builds it offline. Its `rocm-sdk` runs unittest, with no report."""
    extras = {name: [f"rocm-sdk-{name}=={ROCM}"] for name in ("libraries", "devel")}
    extras |= {f"device-{x}": [f"rocm-sdk-device-{x}=={ROCM}"] for x in DEVICES.values()}
    path = make_wheel(dist, "rocm", ROCM, requires=[f"rocm-sdk-core=={ROCM}"], extras=extras)
    info = f"rocm-{ROCM}.dist-info"
    with zipfile.ZipFile(path, "a") as wheel:
        wheel.writestr("rocm_sdk.py", SELF_TEST + salt)
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nrocm-sdk = rocm_sdk:main\n")
        files = {"PKG-INFO": wheel.read(f"{info}/METADATA")}
    files[path.name] = path.read_bytes()
    path.unlink()
    files["pyproject.toml"] = b'[build-system]\nrequires=[]\nbuild-backend="b"\nbackend-path=["."]'
    files["b.py"] = (
        "import shutil\n"
        f"def build_wheel(to, *_, **__): shutil.copy({path.name!r}, to); return {path.name!r}"
    ).encode()
    with tarfile.open(sdist := dist / f"rocm-{ROCM}.tar.gz", "w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"rocm-{ROCM}/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return sdist


def by_address(index):
    return f" @ {index}rocm-{ROCM}.tar.gz"


async def sdk_run(idle_world, rocm=by_address, command=PYTEST, report=("--junit", "sdk.xml")):
    """`rocm` gives what follows the extras in the test jobs' requirement."""
    policy = (CONFIG / "therock-sdk.toml").read_text().replace("3.12", PYTHON)
    world = await idle_world.start(policy)
    run, labels = world.repo.start_run("multi_arch_release.yml"), ["--platform=linux", "--ref=main"]
    with real_job(world, run, "Build Python") as job:
        make = partial(make_wheel, job.folder / "dist", version=ROCM, tag="py3-none-linux_x86_64")
        for name in ("rocm-sdk-core", "rocm-sdk-libraries", "rocm-sdk-devel", "rocm-profiler"):
            make(name)
        for device in DEVICES.values():
            make(f"rocm-sdk-device-{device}", requires=[f"rocm-sdk-libraries=={ROCM}"])
        build_rocm_sdist(job.folder / "dist")
        flags = ["--sdists", "--python", PYTHON, "--families", ";".join(DEVICES)]
        staged = await job.stage("dist", world.policy.channels["nightly"], *labels, *flags)
    for family, device in DEVICES.items():
        with real_job(world, run, f"Test ROCm wheels | {family}") as job:
            index = staged["index_url"]
            await job.pip(index, f"rocm[libraries,device-{device}]{rocm(index)}")
            job.add_pytest()
            await job.test([*labels, "--family", family, *report], *command)
    run.finish()
    await world.settle()
    return world, run


async def test_the_sdk_ships_with_its_sdist(idle_world):
    world, run = await sdk_run(idle_world)

    assert (await world.db.builds.first(run_id=run.id)).verdict.state == "passed"
    [receipt] = world.receipts()
    installed = {file.name.partition("-")[0]: set(file.installed_by) for file in receipt.files}
    assert (installed["rocm"], installed["rocm_sdk_devel"]) == (set(DEVICES), set())
    assert installed["rocm_sdk_device_gfx1151"] == {"gfx1151"}
    with real_job(world, run, "a user") as user:
        index = world.policy.channels["nightly"].release_url
        await user.pip(index, f"rocm[devel,device-gfx1151]=={ROCM}")
        await user.step("rocm-sdk", "test")


async def test_the_sdk_self_test_alone_with_no_report_blocks_the_release(idle_world):
    world, run = await sdk_run(idle_world, command=["rocm-sdk", "test"], report=())

    [cell] = (await world.db.builds.first(run_id=run.id)).verdict.cells
    assert ("Name its report" in cell.reasons[0].message, world.released("core")) == (True, [])


@pytest.mark.parametrize("how", ["by version", "another sdist"])
async def test_an_sdist_installed_without_the_staged_hash_blocks_the_release(
    idle_world, tmp_path, how
):
    other = f" @ {build_rocm_sdist(tmp_path / 'other', salt='# other').as_uri()}"
    world, run = await sdk_run(idle_world, lambda _: f"=={ROCM}" if how == "by version" else other)

    [cell] = (await world.db.builds.first(run_id=run.id)).verdict.cells
    cause = "by its address" if how == "by version" else "whose hash is not the staged one"
    assert (cause in cell.reasons[0].message, world.released("core")) == (True, [])
