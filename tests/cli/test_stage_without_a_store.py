"""`wheelgate stage` with no --to, and with --shared."""

import hashlib
from pathlib import Path

import pytest

from bot.sandbox.wheels import make_sdist, make_wheel
from bot.wheels.manifest import Manifest
from tests.support.last_job import wheel


@pytest.fixture
def stage(wheelgate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = {
        "REPOSITORY": "a/b",
        "RUN_ID": "1",
        "RUN_ATTEMPT": "1",
        "REF_NAME": "v1",
        "OUTPUT": "out",
    }
    for name, value in job.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    return lambda *flags: wheelgate("stage", "dist", "--manifest=records/", *flags)


def manifests():
    return [Manifest.from_json(path.read_text()) for path in sorted(Path("records").glob("*"))]


def test_stage_writes_a_manifest_for_each_python_and_nothing_else(stage):
    wheels = [wheel(Path("dist"), python) for python in ("3.12", "3.13")]

    assert stage("--platform=linux").status == 0
    assert [(x.python, x.ref, x.location, x.files[0].sha256) for x in manifests()] == [
        (python, "v1", "", hashlib.sha256(path.read_bytes()).hexdigest())
        for python, path in zip(("3.12", "3.13"), wheels, strict=True)
    ]
    assert sorted(map(str, Path().iterdir())) == ["dist", "out", "records"]
    assert "index_url" not in Path("out").read_text()


def test_shared_files_get_one_manifest_for_any_platform_and_python(stage):
    make_wheel(Path("dist"), "front", "1.0")
    make_sdist(Path("dist"), "front", "1.0")

    assert "1 wheel and 1 sdist for every cell" in stage("--shared").out
    assert [(x.platform, x.python, len(x.files)) for x in manifests()] == [("any", "any", 2)]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--shared"], "is no pure wheel"),
        (["--shared", "--axis=cuda=126"], "--shared takes no"),
        (["--shared", "--platform=linux"], "not allowed with"),
        (["--platform=linux", "--to="], "is not a store"),
        (["--platform=linux", "--url=http://127.0.0.1/"], "need --to"),
    ],
)
def test_a_wrong_option_is_named_and_no_manifest_is_written(stage, flags, said):
    wheel(Path("dist"), "3.12")

    done = stage(*flags)

    assert (done.status, said in done.err, manifests()) == (2, True, [])
