"""Real pip and uv, on the indexes that wheelgate writes and with the commands that it prints."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

from bot.gate.terms import Terms
from bot.index import staging
from bot.index.audit import audit
from bot.index.stage_policy_checks import PolicyStageChecks
from bot.index.staging import write_page
from bot.policy.load import load_policy
from bot.releases import install
from bot.sandbox.clients import isolated_environment
from bot.sandbox.wheels import make_sdist, make_wheel
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from bot.wheels.receipt import TargetRecord
from tests.support.http_stub import serving_folder
from tests.support.policies import adding, changed
from tests.support.releases import Site

DEVICE = "amd-torch-device-gfx942"
EXTRAS = {"device-gfx942": [f"{DEVICE}==2.0"], "device-gfx1151": ["amd-torch-device-gfx1151==2.0"]}


def site_in(folder, name):
    where = Destination((folder / name).as_uri(), "by-project")
    return Site(folder / f"scratch-{name}", (folder / "staging").as_uri(), where)


def terms_of(site, url, lines=""):
    text = changed("s3://wheels/nightly/", site.destination.store, adding("workflows.linux", lines))
    text = changed("s3://wheels/staging/", site.staging, text)
    policy = load_policy(changed("https://wheels.example.com/nightly/", url, text))
    return Terms(policy, policy.channels["nightly"], policy.workflows["linux"])


def released(site, manifest):
    [cell] = site.promote(manifest, contents=Contents(external=["*"])).cells
    return cell.replace(targets=(TargetRecord(family="gfx94X", outcome="passed"),))


def torch_build(site, **options):
    dist, requires = site.scratch / "dist", ["triton", "numpy", "rocm==10.1", "sympy==1.0"]
    make_wheel(dist, "torch", "2.0", requires=requires, extras=EXTRAS, salt="ours")
    for project in ("triton", "torchaudio", DEVICE, "amd-torch-device-gfx1151"):
        make_wheel(dist, project, "2.0", salt="ours")
    return site.stage(dist, **options)


class User:
    """An empty environment, and a shell whose default index is the given one."""

    def __init__(self, folder, default_index):
        venv.create(folder)
        self.folder = folder
        self.environ = isolated_environment() | {
            "PATH": f"{Path(find_uv_bin()).parent}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(folder),
            **dict.fromkeys(["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], default_index),
            **dict.fromkeys(["UV_NO_CONFIG", "UV_NO_CACHE", "PIP_NO_CACHE_DIR"], "1"),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    def paste(self, command):
        pip = f'pip() {{ "{sys.executable}" -m pip --python "$VIRTUAL_ENV/bin/python" "$@"; }}; '
        return subprocess.run(
            ["bash", "-c", pip + command], env=self.environ, capture_output=True, text=True
        )

    def origins(self):
        modules = self.folder.glob("lib/*/site-packages/*/__init__.py")
        return {x.parent.name: re.search("salt = '(.*)'", x.read_text())[1] for x in modules}


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize("stage", ["released", "staged"])
def test_the_install_command_picks_the_build_over_same_named_wheels_on_another_index(
    tmp_path, tool, stage
):
    site, public, pins = (site_in(tmp_path, name) for name in ("release", "public", "pins"))
    for project in ("torch", "triton", DEVICE):
        for version in ("2.0", "2.0+zzz", "9.0"):
            public.add_foreign(project, version, tag="1-py3-none-any", salt="decoy")
    public.add_foreign("numpy", "2.0", salt="public")
    site.add_foreign("rocm", "10.1", salt="release")
    site.add_foreign("sympy", "0.9", salt="stale")
    pins.add_foreign("sympy", "1.0", salt="pins")
    with serving_folder(tmp_path) as url, serving_folder(tmp_path, absent=403) as bucket:
        terms = terms_of(site, f"{bucket}release/", f'pins_from = ["{url}pins/"]')
        urls = {"url": f"{bucket}staging/", "dependency_index": f"{url}release/"}
        manifest = torch_build(site, **urls, checks=PolicyStageChecks(terms.policy))
        if stage == "released":
            [it] = install.of_release(released(site, manifest), terms, "gfx94X")
        else:
            [it] = install.of_staging(manifest, terms, "gfx94X")
        user = User(tmp_path / "env", f"{url}public/")
        assert user.paste("uv pip install 'torch===2.0'").returncode == 0
        assert user.origins() == {"torch": "decoy"}
        if tool == "pip":  # As install.PIP_NOTE says.
            user.paste("uv pip uninstall torch")

        done = user.paste(getattr(it, tool))

        assert done.returncode == 0, done.stderr
        ours = dict.fromkeys(["torch", "triton", "amd_torch_device_gfx942"], "ours")
        assert user.origins() == ours | {"numpy": "public", "rocm": "release", "sympy": "pins"}

        for path in tmp_path.glob("[rs][et]*/**/torch-2.0-py3-none-any.whl"):
            path.write_bytes(make_wheel(tmp_path / "swap", "torch", "2.0").read_bytes())
        swapped = User(tmp_path / "env2", f"{url}public/").paste(getattr(it, tool))
        assert swapped.returncode
        assert "hash" in swapped.stderr.lower()


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_the_command_installs_a_release_that_is_only_an_sdist(tmp_path, tool):
    site = site_in(tmp_path, "release")
    dist = make_sdist(tmp_path / "dist", "torch", "2.0", salt="ours").parent
    cell = released(site, site.stage(dist, sdists=True))
    with serving_folder(tmp_path) as url:
        [it] = install.of_release(cell, terms_of(site, f"{url}release/"), "gfx94X")
        done = (user := User(tmp_path / "env", f"{url}none/")).paste(getattr(it, tool))
    assert user.origins() == {"torch": "ours"}, done.stderr


def test_glibc_and_musl_each_get_an_install_command_with_no_shell_expansion(tmp_path):
    site = site_in(tmp_path, "release")
    for tag in ("py3-none-musllinux_1_2_x86_64", "py3-none-manylinux_2_28_x86_64"):
        make_wheel(tmp_path / "dist", "torch", "1!2+a", tag=tag, requires=["triton"])
        make_wheel(tmp_path / "dist", "triton", "1", tag=tag)
    cell = released(site, site.stage(tmp_path / "dist"))
    glibc, musl = install.of_release(cell, terms_of(site, "http://127.0.0.1/$(x)`y`/"), "gfx94X")
    assert (glibc.pip.count("manylinux"), glibc.pip.count("musl")) == (2, 0)
    assert (musl.pip.count("manylinux"), musl.pip.count("musl")) == (0, 2)
    assert not re.search(r"[$`!\\]", glibc.pip)


def test_a_receipt_without_extras_finds_the_device_wheel_by_project_name(tmp_path):
    cell = released(site := site_in(tmp_path, "release"), torch_build(site))
    old = cell.replace(files=tuple(f.replace(requires=None, extras=None) for f in cell.files))
    pip, _ = install.example(old, terms_of(site, "http://127.0.0.1/"))
    assert re.findall(r'"(\S+) @', pip) == [DEVICE, "torch[device-gfx942]"]


@pytest.mark.slow
def test_uv_exclude_newer_works_on_staging_and_on_the_release(tmp_path):
    site = site_in(tmp_path, "release")
    site.add_foreign("numpy", "2.0")
    with serving_folder(tmp_path) as url:
        user = User(tmp_path / "env", f"{url}release/")

        def finds(index, before, what="--no-deps ext"):
            command = f"uv pip install --dry-run --default-index {index} --exclude-newer {before}"
            return user.paste(f"{command} {what}").returncode == 0

        options = {"url": f"{url}staging/", "dependency_index": f"{url}release/"}
        manifest = site.one(requires=["numpy"], **options)
        assert finds(manifest.index_url, "2999-01-01", "ext")
        assert not finds(manifest.index_url, "2020-01-01")
        released(site, manifest)
        assert finds(f"{url}release/", "2026-08-21T00:00:01Z")
        assert not finds(f"{url}release/", "2026-08-20T23:59:59Z")


def test_a_rebuild_adds_upload_times_to_links_that_lack_them(local):
    released(local, local.one())
    [link] = local.links("ext")
    assert link.upload_time == "2026-08-21T00:00:00Z"
    write_page(local.release, "ext/", [link.undated])
    assert audit(local.destination, rebuild=True) == []
    assert local.links("ext") == [link]


def test_the_install_command_of_a_multi_python_build_points_at_its_staged_files(local, tmp_path):
    for tag in ("cp312-cp312-linux_x86_64", "cp313-cp313-linux_x86_64"):
        make_wheel(tmp_path / "dist", "torch", "2.0", tag=tag)
    run = {"repository": "acme/wheels", "run_id": 7, "run_attempt": 1, "ref": "main"}
    cell = {"platform": "linux", "pythons": [], "families": ["gfx94X"]}
    for manifest in staging.stage(tmp_path / "dist", local.staging, **run, **cell):
        [it] = install.of_staging(manifest, terms_of(local, "https://a.example/"), "gfx94X")
        assert f"@ {manifest.location}{manifest.files[0].name}#" in it.pip
