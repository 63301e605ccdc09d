import hashlib
import itertools
import re
import sys

import pytest

from bot.sandbox.wheels import make_sdist, make_wheel
from bot.store.urls import open_store
from bot.wheels.manifest import Manifest
from handlers.cli.main import run
from handlers.job import main as job_client
from handlers.job.progress import PrintedReport
from tests.support.http_stub import serving
from tests.support.policies import adding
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
    manifest = Manifest.from_json((site.scratch / "out/manifest.json").read_text())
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


def test_axes_and_sources_reach_the_manifest_and_an_empty_commit_is_a_warning(site, capsys):
    sources = ["--source", f"acme/triton@{'A' * 40}", "--source", f"Acme/Triton@{'a' * 40}"]
    assert stage(site, "--axis", "cuda=126", *sources, "--commit", " ") == 0
    manifest = Manifest.from_json((site.scratch / "out/manifest.json").read_text())
    assert (manifest.axes, manifest.sources) == ({"cuda": "126"}, {"acme/triton": "a" * 40})
    assert "cuda-126" in outputs(site)["manifest_artifact"]
    assert manifest.commit is None
    assert "--commit is empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--source acme/triton@main", "with a full SHA"),
        (f"--source acme/..@{'a' * 40}", "OWNER/NAME@SHA"),
        (f"--source a/b@{'a' * 40} --source a/b@{'b' * 40}", "two commits"),
        ("--axis python=3.13", "a flag of its own"),
    ],
)
def test_a_bad_source_or_axis_is_named(site, capsys, flags, cause):
    assert stage(site, *flags.split()) == 2
    assert cause in capsys.readouterr().err


def stage_dist(site, *more):
    cell = ["--platform", "linux", "--python", "3.12", "--ref", "v1", "--families", "gfx906"]
    return run(["stage", "dist", *cell, "--to", site.staging, "--manifest", "m.json", *more])


def test_the_log_names_each_file_that_is_staged_or_left_out(site, capsys):
    wheel = make_wheel(dist := site.scratch / "dist", "ext", "1.0+cu128", size=2_000_000)
    make_sdist(dist, "ext", "1.0")
    (dist / "libs.tar.gz").touch()
    (dist / "repaired").mkdir()
    assert stage_dist(site) == 0
    said = capsys.readouterr()
    *left, _, uploaded, last = said.out.splitlines()
    assert [x.split()[2] for x in left] == ["ext-1.0.tar.gz:", "libs.tar.gz:", "repaired/:"]
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert uploaded == f"Uploaded {wheel.name}  2.0 MB  sha256:{digest}"
    assert (last.split(" from")[0], said.err) == ("Staged 1 wheel for Python 3.12. Install it", "")

    assert stage_dist(site, "--sdists") == 0
    assert "Staged 1 wheel and 1 sdist for" in capsys.readouterr().out
    assert outputs(site)["ext_version"] == "1.0+cu128"


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_upload_shows_its_progress(s3, capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    make_wheel(dist := s3.scratch / "dist", "ext", "1.0", size=3_000_000)
    s3.stage(dist, report=PrintedReport(clock=itertools.count(step=30).__next__))
    said = capsys.readouterr()
    shares = {int(x) for x in re.findall(r"(\d+)% of 3.0 MB", said.err if terminal else said.out)}
    assert max(shares) == 100 > min(shares)
    assert said.err.endswith(" \r") if terminal else "\r" not in said.out + said.err


@pytest.mark.parametrize(
    ("key", "page", "told"),
    [
        (None, 404, "given --policy"),
        ("", 404, "This build will wait: torch 1.0 needs sympy==1.0"),
        ("", 503, "This build may wait"),
        ("", 200, ""),
        ('external = ["sympy"]', 404, ""),
        ('pins_from = ["URL/{platform}/"]', 404, ""),
        ("nonsense", 404, "--policy is not used"),
    ],
)
def test_stage_warns_if_the_release_will_wait_for_a_pinned_dependency(
    site, capsys, key, page, told
):
    extras = {"device-gfx906": ["torchaudio"], "dev": ["ruff==0.11.6"]}
    make_wheel(site.scratch / "dist", "torch", "1.0", requires=["sympy==1.0"], extras=extras)
    make_wheel(site.scratch / "dist", "torchaudio", "1.0")
    link = b'<a href="sympy-1.0.tar.gz">x</a>'
    with serving({"/nightly/sympy/": (page, link), "/linux/sympy/": (200, link)}) as index:
        text = adding("workflows.linux", (key or "").replace("URL", index.url))
        text = text.replace("https://wheels.example.com", index.url)
        (site.scratch / "p.toml").write_text(text.replace("s3://wheels/staging", site.staging, 1))
        assert stage_dist(site, *([] if key is None else ["--policy", "p.toml"])) == 0
    said = capsys.readouterr().err
    assert told in said if told else not said
    assert "ruff" not in said


def several_pythons(site):
    for tag in ("cp311-cp311", "cp313-cp313", "cp313-cp313t"):
        make_wheel(site.scratch / "dist", "ext", "1.0", tag=f"{tag}-linux_x86_64", requires=["aux"])
    make_wheel(site.scratch / "dist", "aux", "2.0")
    cell = ["--platform", "linux", "--ref", "v1", "--families", "gfx906"]
    return ["stage", "dist", *cell, "--to", site.staging]


def manifests_in(folder):
    found = (Manifest.from_json(path.read_text()) for path in folder.glob("wheelgate-manifest-*"))
    return {each.python: each for each in found}


@pytest.mark.parametrize("flags", [[], ["--python", "3.11;3.13;3.13t"]], ids=["tags", "named"])
def test_each_python_gets_a_manifest_and_all_share_one_index(site, flags):
    assert run([*several_pythons(site), "--manifest", "records/", *flags]) == 0

    found = manifests_in(site.scratch / "records")
    assert {python: [file.name for file in each.files] for python, each in found.items()} == {
        python: ["aux-2.0-py3-none-any.whl", f"ext-1.0-{tag}-linux_x86_64.whl"]
        for python, tag in [
            ("3.11", "cp311-cp311"),
            ("3.13", "cp313-cp313"),
            ("3.13t", "cp313-cp313t"),
        ]
    }
    assert len({each.location for each in found.values()}) == 3
    for python in ("3.11", "3.13"):
        installed = site.pip("ext", index=outputs(site)["index_url"], python=python)
        assert installed == {"ext": "1.0", "aux": "2.0"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--manifest m.json", "give --manifest a folder"),
        ("--manifest out/ --python 3.11;3.13", "cp313t-linux_x86_64.whl cannot be installed"),
        ("--manifest out/ --python=", "--python is empty"),
        ("--python 3.11", "Give --manifest, or install wheelgate with its Action"),
    ],
)
def test_nothing_is_staged_if_the_python_or_manifest_option_is_wrong(site, capsys, flags, cause):
    assert run([*several_pythons(site), *flags.split()]) == 2

    assert cause in capsys.readouterr().err
    assert open_store(site.staging).walk("") == {}


@pytest.mark.parametrize(
    ("check_run", "runner", "named"), [("8123", "gpu 7", (8123, "gpu 7")), ("", "", (None, None))]
)
def test_a_record_names_its_job_where_it_can(site, monkeypatch, check_run, runner, named):
    monkeypatch.setenv("WHEELGATE_RECORDS", "records")
    monkeypatch.setenv("WHEELGATE_CHECK_RUN_ID", check_run)
    monkeypatch.setenv("RUNNER_NAME", runner)

    assert run(several_pythons(site)) == 0

    manifest = manifests_in(site.scratch / "records")["3.11"]
    assert (manifest.check_run_id, manifest.runner, manifest.run_attempt) == (*named, 2)


def test_the_standalone_client_warns_that_the_policy_option_needs_the_full_package(site, capsys):
    flags = ["--manifest", "records/", "--policy", "policy.toml"]

    assert job_client.run([*several_pythons(site), *flags]) == 0

    assert "install the whole wheelgate package" in capsys.readouterr().err
    assert len(manifests_in(site.scratch / "records")) == 3
