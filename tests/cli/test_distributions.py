"""`evidence --environment`, on what real uv and real pip install."""

import ast
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from bot.wheels.evidence import Evidence
from handlers.job import distributions, interpreter
from tests.support.installs import EVERY_KIND, Venv, write_wheel
from tests.support.releases import directory_site

REBUILT = EVERY_KIND | {"host/__init__.py": "kernels = 2\n"}


@pytest.fixture(autouse=True)
def in_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("GITHUB_OUTPUT", raising=False)
    for name, value in {"REPOSITORY": "acme/wheels", "RUN_ID": "1", "RUN_ATTEMPT": "1"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)


@pytest.fixture
def env(tmp_path):
    return Venv.create(tmp_path / "venv")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return write_wheel(tmp_path_factory.mktemp("dist"), "host", EVERY_KIND)


def pack(wheelgate, python):
    target = ["--platform", "linux", "--python", "3.12", "--ref", "nightly", "--family", "gfx1151"]
    result = wheelgate("evidence", *target, "--out", "evidence.json", "--environment", python)
    return result, Evidence.from_json(Path("evidence.json").read_bytes())


def put(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_what_uv_installs_from_staging_has_the_digests_of_the_manifest(env, tmp_path, wheelgate):
    site, version = directory_site(tmp_path), "{}.{}".format(*sys.version_info)
    dist = tmp_path / "dist"
    write_wheel(dist, "host", EVERY_KIND)
    write_wheel(dist, "Host_Device", {"host/lib/gfx1151.kpack": "kernels"}, version="1+rocm10")
    manifest = site.stage(dist, python=version)
    env.uv("host", "host-device", "--find-links", manifest.location)

    result, packed = pack(wheelgate, "venv/bin/python")

    assert (result.status, result.err, packed.interpreters) == (0, "", (version,))
    assert [
        (each.project, each.version, each.filename, each.sha256) for each in packed.installed
    ] == [
        ("host", "1", "", None),
        ("host-device", "1+rocm10", "", None),
    ]
    digests = {each.content_sha256 for each in packed.installed}
    assert digests == {file.content_sha256 for file in manifest.files}


def test_a_pip_install_matches_despite_bytecode_and_an_inaccurate_record_file(env, host, tmp_path):
    listed = ["gone.py", "gone/", "gone\\too.py", "../../../bin/gone"]
    careless = write_wheel(tmp_path, "careless", {"careless/__init__.py": "a = 1"}, listed=listed)
    env.pip(host, careless)
    assert list(env.site.glob("host/__pycache__/pure.*.pyc"))
    assert env.matching(host, careless) == ["host", "careless"]


def test_a_script_that_unzips_the_wheel_matches(env, tmp_path):
    members = {"plain/__init__.py": "", "plain/unlisted.py": ""}
    listed = ["plain/__init__.py", "plain-1.dist-info/METADATA", "plain-1.dist-info/WHEEL"]
    wheel = write_wheel(tmp_path, "plain", members, listed=listed)
    shutil.unpack_archive(wheel, env.site, "zip")
    assert env.matching(wheel) == ["plain"]


def test_unzipping_does_not_install_a_data_folder(env, host):
    shutil.unpack_archive(host, env.site, "zip")
    assert env.matching(host) == []


@pytest.mark.parametrize("mode", ["copy", "hardlink", "symlink"])
def test_each_link_mode_matches_until_the_cache_is_edited(mode, host, tmp_path):
    env = Venv.create(tmp_path / "with a space")
    env.uv(host, "--link-mode", mode)
    assert (env.root / "bin/rewritten").read_text().startswith("#!/bin/sh")
    assert env.matching(host) == ["host"]

    next(tmp_path.glob("uv-cache/archive-*/*/hostmodule.py")).write_text("edited = True")
    assert env.matching(host) == (["host"] if mode == "copy" else [])


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_a_target_folder_on_pythonpath_matches(installer, env, host, monkeypatch):
    getattr(env, installer)(host, "--target", "deps")
    monkeypatch.setenv("PYTHONPATH", "deps")
    assert env.matching(host) == ["host"]


def test_any_change_to_an_installed_member_is_a_mismatch(env, host, monkeypatch):
    env.uv(host, "--link-mode=copy")
    monkeypatch.setattr(distributions, "ask_interpreter", cache(interpreter.ask_interpreter))
    inside = ["host/lib/libhost.so", "host/sourceless.pyc", "host/plat.py", "host/a, b.txt"]
    inside += ["host/_vendor/other-1.dist-info/RECORD", "host-1.dist-info/entry_points.txt"]
    outside = ["bin/rewritten", "share/host/notes.txt", *env.root.glob("include/**/host.h")]
    for path in [*(env.site / name for name in inside), *(env.root / name for name in outside)]:
        original = path.read_bytes()
        path.write_bytes(original + b"\n")
        assert env.matching(host) == [], path
        path.write_bytes(original)
    assert env.matching(host) == ["host"]

    (env.site / "host/a, b.txt").unlink()
    assert env.matching(host) == []


def test_another_build_of_the_version_does_not_match_even_with_the_staged_record(env, host):
    rebuilt = write_wheel(Path("rebuilt"), "host", REBUILT)
    env.uv(host, "--link-mode=copy")
    record = (env.site / "host-1.dist-info/RECORD").read_bytes()
    env.uv(rebuilt, "--reinstall", "--link-mode=copy")
    (env.site / "host-1.dist-info/RECORD").write_bytes(record)
    assert (env.matching(host), env.matching(rebuilt)) == ([], ["host"])


def test_wheels_that_share_a_package_match_until_one_overwrites_the_others_file(env, host):
    same = {"host/__init__.py": EVERY_KIND["host/__init__.py"], "host/lib/a.kpack": "a"}
    device = write_wheel(Path("dist"), "device", same)
    patch = write_wheel(Path("dist"), "patch", {"host/lib/libhost.so": "other"})
    env.uv(host, device)
    assert env.matching(host, device) == ["host", "device"]
    env.uv(patch)
    assert env.matching(host, device, patch) == ["device", "patch"]


def test_logs_and_caches_of_the_tests_are_no_part_of_a_package_but_added_code_is(env, host):
    env.uv(host)
    for name in ("host/run.log", "host/__pycache__/jit.so", "sitecustomize.py"):
        put(env.site / name)
    assert env.matching(host) == ["host"]

    put(env.site / "host/lib/more/libmissing.so.2")
    assert env.matching(host) == []
    assert env.warnings == [
        "host's folders hold code that no RECORD lists: host/lib/more/libmissing.so.2."
    ]


def test_an_editable_install_does_not_match(env, host):
    finder = write_wheel(Path("editable"), "host", {"host.pth": str(Path("source").resolve())})
    shutil.unpack_archive(host, "source", "zip")
    env.uv(finder)
    assert env.matching(host) == []


def test_a_checkout_counts_on_pythonpath_and_not_as_the_working_directory(env, host, monkeypatch):
    env.uv(host)
    for name in ("host/__init__.py", "json.py", "host.egg-info/PKG-INFO", "own/tests/__init__.py"):
        put(name, "raise SystemExit")
    monkeypatch.setenv("PYTHONPATH", "own")
    assert env.matching(host) == ["host"]

    for number, source in enumerate(["host/__init__.py", "host.py", "hostmodule/__init__.py"]):
        put(f"checkout{number}/{source}")
        monkeypatch.setenv("PYTHONPATH", f"checkout{number}")
        assert env.matching(host) == []
        assert f"checkout{number}/host" in env.warnings[0]


def test_the_first_copy_on_the_path_counts(env, host, monkeypatch):
    env.uv(host, "--target=staged")
    env.uv(write_wheel(Path("rebuilt"), "host", REBUILT), "--target=older")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["staged", "older", "staged"]))
    assert env.matching(host) == ["host"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["older", "staged"]))
    assert env.matching(host) == []


def test_a_device_wheel_installed_apart_from_its_main_package_does_not_match(
    env, host, monkeypatch
):
    device = write_wheel(Path("dist"), "device", {"host/lib/a.kpack": "a"})
    env.uv(host)
    env.uv(device, "--target=deps")
    monkeypatch.setenv("PYTHONPATH", "deps")
    assert env.matching(host, device) == ["host"]


def test_a_namespace_package_may_span_folders_that_hide_none_of_its_files(env, monkeypatch):
    wheel = write_wheel(Path("dist"), "blas", {"vendor/blas/__init__.py": ""})
    env.uv(wheel)
    put("deps/vendor/fft/__init__.py")
    monkeypatch.setenv("PYTHONPATH", "deps")
    assert env.matching(wheel) == ["blas"]
    put("deps/vendor/blas/__init__.py")
    assert env.matching(wheel) == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda info: (info / "RECORD").unlink(), "host-1.dist-info has no RECORD"),
        (lambda info: (info / "RECORD").write_text("x" * 200_000), "RECORD is unreadable"),
        (lambda info: info.with_name("Host-0.9.dist-info").mkdir(), "Host-0.9.dist-info, host-1"),
        (lambda info: (shutil.rmtree(info), put(info.with_name("host.egg-info"))), "no RECORD"),
    ],
)
def test_an_install_with_a_damaged_dist_info_does_not_match_and_says_why(damage, cause, env, host):
    env.uv(host, "--link-mode=copy")
    damage(env.site / "host-1.dist-info")
    assert env.matching(host) == []
    assert cause in env.warnings[0]


def test_a_record_as_windows_writes_it_matches(env, host):
    env.uv(host, "--link-mode=copy")
    record = env.site / "host-1.dist-info/RECORD"
    (env.root / "Scripts").mkdir()
    for name in ("rewritten", "windowed.py", "kept", "host-run", "HostView"):
        suffix = ".exe" * name.lower().startswith("host")
        (env.root / "bin" / name).rename(env.root / "Scripts" / f"{name}{suffix}")
    put(env.root / "Scripts/rewritten", "#!C:\\Program Files\\v\\Scripts\\python.exe\r\nprint(1)\n")
    rows = record.read_text().replace("/bin/", "/Scripts/").replace("/host-run,", "/host-run.exe,")
    record.write_text(rows.replace("/", "\\"), newline="\r\n")
    assert env.matching(host) == ["host"]


def test_what_a_site_hook_prints_does_no_harm(env, host):
    env.uv(host)
    put(env.site / "sitecustomize.py", "print('{ loading drivers')")
    assert env.matching(host) == ["host"]


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("absent/python", "'absent/python' is not a program"),
        ("", "'' is not a program"),
        (".", "'.' is a folder"),
        ("./broken", "did not list its packages (no libpython)"),
        ("./text", "cannot be run (Exec format error)"),
        ("./hangs", "did not answer within 0.5 s"),
    ],
)
def test_an_unusable_interpreter_is_named_and_evidence_is_written(
    python, cause, wheelgate, monkeypatch
):
    if python == "./hangs":
        monkeypatch.setattr(interpreter, "TIMEOUT_SECONDS", 0.5)
    scripts = {"broken": "#!/bin/sh\necho no libpython >&2", "hangs": "#!/bin/sh\nexec sleep 9"}
    for name, text in (scripts | {"text": "words"}).items():
        put(name, text)
        Path(name).chmod(0o755)
    result, packed = pack(wheelgate, python)
    assert (result.status, packed.installed, packed.interpreters) == (2, (), ())
    assert cause in result.err


def test_too_many_packages_are_refused(env, wheelgate, monkeypatch):
    (env.site / "a-1.dist-info").mkdir()
    monkeypatch.setattr(distributions, "MAX_INSTALLED", 0)
    result, packed = pack(wheelgate, env.python)
    assert (result.status, packed.installed) == (2, ())
    assert "more than the limit of 0 packages" in result.err


def test_the_probe_needs_only_python_3_9():
    source = Path(interpreter.__file__).with_name("interpreter_probe.py").read_text()
    nodes = list(ast.walk(ast.parse(source, feature_version=(3, 9))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [node.names[0].name for node in nodes if isinstance(node, ast.Import)]
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names


@pytest.mark.slow
def test_real_wheels_from_the_package_index_match(tmp_path):
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    options = ["--quiet", "--retries=0", "--disable-pip-version-check", "--dest=dist"]
    if subprocess.run([*download, *options, "numpy", "ninja"], check=False).returncode:
        pytest.skip("no package index answers")
    wheels = sorted(Path("dist").glob("*.whl"))
    for installer in ("uv", "pip"):
        env = Venv.create(tmp_path / installer)
        getattr(env, installer)(*wheels, *["--no-compile"] * (installer == "pip"))
        assert env.matching(*wheels) == ["ninja", "numpy"]
        next(env.site.glob("numpy/_core/*.so")).unlink()
        assert env.matching(*wheels) == ["ninja"]
