import pytest

from bot.wheels.manifest import Manifest
from handlers.cli.main import run
from tests.support.releases import NEW, PACKAGES, directory_site


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = {"REPOSITORY": "Acme/wheels", "RUN_ID": "4711", "RUN_ATTEMPT": "2", "OUTPUT": "output"}
    for name, value in job.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    return directory_site(tmp_path)


def stage(site, *more):
    cell = ["--platform", "linux", "--python", "3.12", "--ref", "release/2.14"]
    dist = str(site.build(packages=PACKAGES))
    where = ["--to", site.staging, "--manifest", "out/manifest.json"]
    return run(["stage", dist, *cell, "--families", "gfx110X; gfx94X;", *where, *more])


def outputs(site):
    return dict(line.split("=", 1) for line in (site.scratch / "output").read_text().splitlines())


def test_a_test_job_can_install_from_the_outputs(site):
    assert stage(site, "--commit", "abc123") == 0

    said = outputs(site)
    manifest = Manifest.model_validate_json((site.scratch / "out/manifest.json").read_text())
    assert (manifest.families, manifest.commit) == (("gfx110X", "gfx94X"), "abc123")
    assert manifest.is_inside(site.staging)
    assert said["manifest_artifact"].startswith("wheelgate-manifest-linux-3.12-release-2.14-")
    assert said["torchvision_version"] == "0.29.0+rocm10.1.0a20260821"
    assert site.pip(f"torch=={said['torch_version']}", index=said["index_url"])["torch"] == NEW


def test_the_index_url_lies_under_the_public_address(site):
    assert stage(site, "--url", "http://127.0.0.1/staging") == 0
    prefix = "http://127.0.0.1/staging/acme/wheels/4711/attempt-2/"
    assert outputs(site)["index_url"].startswith(prefix)


def test_an_argument_cannot_add_an_output(site):
    assert stage(site, "--url", "http://127.0.0.1/\ntorch_version=1") == 2
    assert not (site.scratch / "output").exists()


def test_outside_a_job_the_missing_variable_is_named(site, monkeypatch, capsys):
    monkeypatch.delenv("GITHUB_RUN_ID")
    assert stage(site) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "GITHUB_RUN_ID is not set" in line
