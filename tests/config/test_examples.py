"""The files of config/, held to the tools that will read them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bot.config import load_config
from bot.errors import Unavailable
from bot.examples import example
from bot.store.urls import open_store
from tests.support.examples import ROOT, assume, iam


def tool(name):
    folders = [str(ROOT / ".tools" / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"{name} is absent")


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--no-config"]])
def test_the_workflow_passes_the_linters_as_it_is_and_as_init_writes_it(
    linter, wheelgate, tmp_path
):
    wheelgate("init", tmp_path, "--package", "3d-kernels", "--platform", "windows")
    files = [ROOT / "config" / "wheels.yml", tmp_path / ".github" / "workflows" / "wheels.yml"]
    done = subprocess.run([tool(linter[0]), *linter[1:], *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["minimal.toml", "therock.toml"])
def test_the_server_config_allows_each_policy(name):
    repository = load_config(ROOT / "config" / "server.toml").repositories["acme/wheels"]
    assert repository.checked_policy(example(name), name).channels["nightly"].release


@pytest.mark.parametrize(
    ("who", "allowed", "forbidden"),
    [
        ("build", "staging/acme/wheels/1/a", ["nightly/a.whl", "staging/acme/other/1/a"]),
        ("bot", "nightly/a.whl", ["staging/acme/wheels/1/a", "other/a"]),
    ],
)
def test_each_role_writes_only_its_own_part_and_cannot_delete_it(
    who, allowed, forbidden, minio, bucket, monkeypatch
):
    assume(monkeypatch, minio, iam(who, bucket))
    store = open_store(bucket.store)

    store.put(allowed, b"wheel")

    for key in forbidden:
        with pytest.raises(Unavailable, match="AccessDenied"):
            store.put(key, b"wheel")
    with pytest.raises(Unavailable, match="AccessDenied"):
        store.delete([allowed])
