"""`wheelgate gate` writes exactly the tested files, or nothing."""

import hashlib
import shutil
from functools import partial
from pathlib import Path

import pytest

from bot.sandbox.wheels import make_sdist, make_wheel
from bot.wheels.receipt import Receipt
from tests.support.last_job import POLICY, wheel

WHEELS = [f"example-1.0-cp{x}-cp{x}-manylinux_2_28_x86_64.whl" for x in (312, 313)]
PYPI = POLICY + 'pypi = ["example"]\n'
CUDAS = POLICY.replace('"3.12", "3.13"', '"3.12"') + "matrix = { cuda = [126, 130] }\n"
sdist = partial(make_sdist, project="example", version="1.0")


def refused(run, done, said, status=1):
    assert (done.status, run.released) == (status, []), done
    assert said in done.err


def by_cuda(run, versions, **more):
    for cuda, version in zip(("126", "130"), versions, strict=True):
        run.build("3.12", partial(wheel, version=version, salt=cuda, **more), axes={"cuda": cuda})


async def test_the_folder_has_the_files_of_the_receipt_and_no_other(new_run, gate):
    (run := new_run()).green()
    run.share(sdist)
    wheel(run.artifacts / "a stale artifact", "3.12", salt="")
    wheel(run.artifacts / "another", "3.11")
    run.to.mkdir()

    await gate(run)

    receipt = Receipt.model_validate_json((run.root / "dist.receipt.json").read_text())
    assert run.released == [*WHEELS, "example-1.0.tar.gz"]
    assert {(file.url, file.sha256, file.installed_by) for file in receipt.files} == {
        (x.name, hashlib.sha256(x.read_bytes()).hexdigest(), ("wheels",) * (x.suffix == ".whl"))
        for x in run.to.iterdir()
    }


async def test_a_file_is_found_by_its_bytes_and_not_by_its_name(new_run, gate):
    run = new_run()
    run.build("3.12", partial(wheel, salt="a"))
    run.build("3.13")
    [tested] = run.artifacts.rglob(WHEELS[0])
    content = tested.read_bytes()
    assert wheel(tested.parent, "3.12", salt="b").stat().st_size == len(content)
    refused(run, await gate(run), f"has the bytes of the staged {WHEELS[0]}")

    (run.artifacts / "renamed.zip").write_bytes(content)
    await gate(run)

    assert (run.to / WHEELS[0]).read_bytes() == content


async def test_a_folder_that_holds_anything_is_left_alone(new_run, gate):
    (run := new_run()).green()
    run.to.mkdir()
    (run.to / ".kept").write_text("mine")

    assert ((await gate(run)).status, run.released) == (2, [".kept"])


@pytest.mark.parametrize("failing", ["hardlink_to", "rename"])
async def test_a_full_disk_leaves_no_file(new_run, gate, monkeypatch, failing):
    (run := new_run()).green()
    real = getattr(Path, failing)

    def full(*paths):
        if failing == "rename" or f"new/{WHEELS[1]}" in str(paths):
            raise OSError(28, "No space left on device")
        return real(*paths)

    monkeypatch.setattr(Path, failing, full)
    monkeypatch.setattr(shutil, "copyfile", full)

    refused(run, await gate(run), "No space left", 2)


async def test_files_are_copied_where_they_cannot_be_linked(new_run, gate, monkeypatch):
    (run := new_run()).green()

    def elsewhere(*_):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", elsewhere)

    assert ((await gate(run)).status, run.released) == (0, WHEELS)


async def test_different_files_with_one_name_need_separate_output_folders(new_run, gate):
    by_cuda(run := new_run(CUDAS), ["1.0", "1.0"])
    refused(run, await gate(run), "with other bytes")

    await gate(run, f"--to={run.to}/cu{{cuda}}")

    assert run.released == [f"cu{cuda}/{WHEELS[0]}" for cuda in (126, 130)]


async def test_two_versions_of_one_project_are_refused(new_run, gate):
    (run := new_run()).build("3.12")
    run.build("3.13", partial(wheel, version="1.1"))

    refused(run, await gate(run), "neither version is whole")


async def test_a_pin_must_be_external_or_met(new_run, gate):
    run = new_run()
    for python in ("3.12", "3.13"):
        run.build(python, partial(wheel, requires=["torch==2.9"]))

    refused(run, await gate(run), "add it to external", 3)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"platform": "linux_x86_64"}, "auditwheel repair"),
        ({"version": "1.0+dirty"}, "local part"),
        ({"size": 2**20}, "pypi_file_limit"),
    ],
)
async def test_one_file_that_pypi_would_refuse_blocks_the_whole_release(
    new_run, gate, change, said
):
    (run := new_run(PYPI + "pypi_file_limit = 1\n")).build("3.12")
    run.build("3.13", partial(wheel, **change))

    refused(run, await gate(run), said)


async def test_local_version_variants_stay_out_of_the_pypi_folder(new_run, gate):
    by_cuda(run := new_run(CUDAS + 'pypi = ["ex*"]\n'), ["1.0", "1.0+cu130"])
    run.share(sdist)

    await gate(run)

    variant = WHEELS[0].replace("1.0", "1.0+cu130")
    assert run.released == [f"other/{variant}", f"pypi/{WHEELS[0]}", "pypi/example-1.0.tar.gz"]


async def test_a_project_with_only_local_version_variants_is_refused_for_pypi(new_run, gate):
    by_cuda(run := new_run(CUDAS + 'pypi = ["example"]\n'), ["1.0+cu126", "1.0+cu130"])

    refused(run, await gate(run), "local part")


async def test_several_jobs_share_their_pure_wheels(new_run, gate):
    policy = CUDAS.replace("packages", 'owns = ["front", "data"]\npackages')
    run = new_run(policy + 'pypi = ["front"]\n')
    by_cuda(run, ["1.0+cu126", "1.0+cu130"], platform="linux_x86_64", requires=["front==1.0"])
    run.share(partial(make_wheel, project="data", version="1.0"), "data")
    refused(run, await gate(run), "front-1.0-*.whl is neither staged")

    run.share(partial(make_wheel, project="front", version="1.0"))
    await gate(run)

    assert [path.partition("-")[0] for path in run.released] == [
        *("other/data", "other/example", "other/example", "pypi/front")
    ]


@pytest.mark.parametrize(
    ("make", "origin", "said"),
    [
        (sdist, {"ref": "v0.9"}, "neither plans nor excludes"),
        (sdist, {"run_id": 7}, "was written in run 7"),
        (partial(sdist, version="0.9"), {}, "are both staged"),
        (partial(make_wheel, project="example", version="1.0"), {}, "are both staged"),
    ],
)
async def test_a_foreign_or_conflicting_shared_file_blocks_the_release(
    new_run, gate, make, origin, said
):
    (run := new_run()).green()
    run.share(make, **origin)

    done = await gate(run)

    assert (done.status, run.released, said in done.out + done.err) == (1, [], True), done


async def test_a_shared_job_that_ran_again_must_stage_again(new_run, gate):
    (run := new_run()).green()
    job = run.share(sdist)
    run.run.finish()
    job.rerun()
    run.start("sdist").finish()
    assert "has run again since" in (await gate(run)).out

    run.share(partial(sdist, salt="new"))
    await gate(run)

    [new] = (run.artifacts / "sdist in 2").iterdir()
    assert (run.to / new.name).read_bytes() == new.read_bytes()
