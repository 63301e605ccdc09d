"""Where the tests of `wheelgate test` imported from, and what the gate makes of that."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.installs import Venv
from tests.support.wrapped import PYTEST, Job, write

TORCH = {"torch/__init__.py": ""}
FROM_SRC = "import sys; sys.path.insert(0, 'src'); "


@pytest.fixture
def job(tmp_path, monkeypatch):
    return Job(tmp_path, monkeypatch)


def python(code, *flags):
    return ["python", *flags, "-c", code]


@pytest.mark.parametrize(
    ("members", "flags"),
    [
        pytest.param(TORCH, "", id="the wheel lacks a submodule"),
        pytest.param({"notes.txt": ""}, "", id="the wheel lacks the package"),
        pytest.param(TORCH, "-p xdist.plugin -n 1", id="in an xdist worker"),
    ],
)
def test_tests_that_import_the_checkout_block(job, members, flags):
    job.install(members)
    write({"src/torch/__init__.py": "", "src/torch/ops.py": ""})
    write(
        {"pytest.ini": "[pytest]\npythonpath = src", "test_a.py": "def test_a(): import torch.ops"}
    )
    assert job.test(f"{PYTEST} {flags} --junitxml r.xml", "--junit r.xml") == 0
    assert job.codes() == ["wrong_import"]
    assert f"torch from {job.checkout}/src/torch/__init__.py" in job.message("wrong_import")


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess; subprocess.run([sys.executable, '-c', 'import torch'], cwd='src')",
        "os.wait() if os.fork() else exec(AGAIN + '; os.kill(os.getpid(), 9)')",
        "os.closerange(3, 1000); os.getpid = open = None; exec(AGAIN)",
        "from importlib.util import *\n"
        "module_from_spec(spec_from_file_location('torch', 'src/torch/__init__.py'))",
    ],
    ids=["a subprocess", "a fork that crashes", "amid mocks", "by its path"],
)
def test_one_import_of_the_checkout_blocks_beside_one_of_the_install(job, code):
    job.install(TORCH)
    write({"src/torch/__init__.py": ""})
    again = f"{FROM_SRC}del sys.modules['torch']; import torch"
    assert job.test(python(f"import os, sys, torch; AGAIN = {again!r}\n{code}")) == 0
    assert job.codes() == ["wrong_import"]


@pytest.mark.parametrize(
    ("source", "module", "expected"),
    [
        ("acme/gpu/__init__.py", "acme.gpu", ["wrong_import"]),
        ("acme/forgotten.py", "acme.gpu, acme.forgotten", ["wrong_import"]),
        ("acme/other.py", "acme.gpu, acme.other", []),
        ("acme/other.py", "acme.other", ["not_imported"]),
    ],
)
def test_each_part_of_a_namespace_package_has_its_owner(job, source, module, expected):
    job.install({"acme/gpu/__init__.py": ""})
    job.install({"acme/other.py": ""}, "other", staged=False)
    write({f"src/{source}": ""})
    assert job.test(python(f"{FROM_SRC}import {module}")) == 0
    assert job.codes() == expected


@pytest.mark.parametrize(
    ("folder", "expected"), [("torch/ops/tests", ["wrong_import"]), ("torch/tests", [])]
)
def test_tests_inside_the_package_cannot_supply_a_subpackage(job, folder, expected):
    job.install(TORCH)
    packages = ("torch", "torch/ops", folder)
    write({f"source/src/{name}/__init__.py": "" for name in packages})
    write({"conftest.py": "import torch", f"source/src/{folder}/test_a.py": "def test_a(): pass"})
    command = f"{PYTEST} --import-mode=importlib --junitxml r.xml source"
    assert job.test(command, "--junit r.xml") == 0
    assert job.codes() == expected


def test_generated_code_may_take_a_name_inside_the_package(job):
    job.install(TORCH)
    write({"cache/torch/c4f.py": ""})
    spec = "spec_from_file_location('torch.compiled.c4f', 'cache/torch/c4f.py')"
    job.test(python(f"import torch; from importlib.util import *; module_from_spec({spec})"))
    assert job.codes() == []


@pytest.mark.parametrize(
    ("instead", "expected"),
    [
        ("pass", ["not_imported"]),
        ("sys.modules['torch'] = type(sys)('torch')", ["not_imported"]),
        ("sys.modules['gpu'] = sys; import torch; del sys.modules['torch']", []),
    ],
    ids=["skipped", "stubbed", "tried again"],
)
def test_an_import_that_fails_does_not_count(job, instead, expected):
    job.install({"torch/__init__.py": "import gpu"})
    assert job.test(python(f"import sys\ntry: import torch\nexcept ImportError: {instead}")) == 0
    assert job.codes() == expected


def test_torch_sparse_is_not_taken_for_the_owner_of_torchs_sparse_submodule(job):
    job.install(TORCH | {"torch/sparse/__init__.py": ""})
    job.install({"torch_sparse/__init__.py": "import torch.sparse"}, "torch_sparse")
    job.test(python("import torch_sparse"))
    assert (job.codes(), job.record().imported) == ([], ("torch", "torch-sparse"))


def test_a_vendored_copy_in_the_same_environment_is_not_the_install(job):
    job.install(TORCH)
    job.install({"big/__init__.py": "", "big/vendor/torch/__init__.py": ""}, "big", staged=False)
    job.test(
        python("import big, sys; sys.path.insert(0, big.__path__[0] + '/vendor'); import torch")
    )
    assert job.codes() == ["wrong_import"]


def test_another_environment_blocks_even_with_the_same_wheel(job):
    job.install(TORCH)
    other = Venv.create(job.folder / "other")
    other.uv(job.wheels[0])
    assert job.test([other.python, "-c", "import torch"]) == 0
    assert job.codes() == ["wrong_import"]


@pytest.mark.parametrize(
    "command",
    [
        python("import torch", "-I"),
        ["env", "PYTHONPATH=src", *python("import torch")],
        python("import importlib.util; importlib.util.find_spec('torch')"),
        ["true"],
    ],
)
def test_a_command_that_is_not_seen_to_import_the_build_blocks(job, command):
    job.install(TORCH)
    job.test(python("import torch"))
    assert job.test(command) == 0
    assert job.codes() == ["not_imported"]
    assert "passenv" in job.message("not_imported")


def test_a_wheel_and_a_checkout_may_both_have_tests_and_tools(job):
    helpers = {"tests/__init__.py": "", "tools/__init__.py": ""}
    job.install(TORCH | helpers)
    write(helpers | {"tests/test_a.py": "def test_a(): import tools, torch"})
    assert job.test(f"{PYTEST} --junitxml r.xml", "--junit r.xml") == 0
    assert job.codes() == []


def test_a_project_that_is_called_tools_is_watched(job):
    job.install(TORCH)
    job.install({"tools/__init__.py": ""}, "tools")
    write({"tools/__init__.py": ""})
    job.test(python("import tools, torch"))
    assert job.codes() == ["wrong_import"]


@pytest.mark.parametrize("flags", [(), ("--link-mode=symlink",)])
def test_an_import_through_a_symlink_to_the_install_counts(job, flags):
    job.install(TORCH, flags=flags)
    Path("src").symlink_to(job.env.site)
    job.test(python(f"{FROM_SRC}import torch; assert 'src' in torch.__file__"))
    assert job.codes() == []


@pytest.mark.parametrize(
    ("members", "command"),
    [
        ({"torch.py": ""}, "python -m torch"),
        (
            TORCH | {"torch/test_a.py": "def test_a(): pass"},
            f"{PYTEST} --import-mode=importlib --pyargs torch --junitxml r.xml",
        ),
        ({"torch/__init__.py": "", "early.pth": "import torch"}, "python -c pass"),
        ({"sdk/lib/engine.py": "", "sdk.pth": "sdk/lib"}, python("import engine")),
    ],
    ids=[
        "run as a module",
        "by pytest alone",
        "imported by a .pth file",
        "in a folder that a .pth file adds",
    ],
)
def test_other_ways_to_import_the_install_count(job, members, command):
    job.install(members)
    assert job.test(command, "--junit r.xml" if "r.xml" in command else "") == 0
    assert job.codes() == []


def test_a_wheel_may_add_files_to_the_package_of_another(job):
    job.install(TORCH)
    job.install({"torch/lib/libgpu.so": "", "torch/kernels.py": ""}, "kernels")
    job.test(python("import torch"))
    assert (job.codes(), job.record().imported) == ([], ("torch",))
    job.test(python("import torch.kernels"))
    assert (job.codes(), job.record().imported) == ([], ("kernels", "torch"))


STATE = """
import os, sys, traceback, torch
print(sys.path, sys.meta_path, sys.modules.get("sitecustomize"))
print(sorted(os.environ.keys() - {"PYTHONPATH"}))
print(sorted(sys.modules.keys() - {"atexit", "__future__"}))
try: import broken
except OSError: print(traceback.format_exc())
"""


@pytest.mark.parametrize("path", [None, "", "custom"])
def test_wrapping_a_command_does_not_change_its_python_environment(job, monkeypatch, capfd, path):
    job.install(TORCH)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    if path is not None:
        monkeypatch.setenv("PYTHONPATH", path)
    write({"custom/sitecustomize.py": "print('custom')", "broken.py": "raise OSError"})
    before = sorted(job.env.root.rglob("*"))
    plain = subprocess.run(
        python(STATE), capture_output=True, text=True, check=True, env=os.environ
    )
    assert job.test(python(STATE)) == 0
    out, err = capfd.readouterr()
    assert (out, len(err.splitlines())) == (plain.stdout, 1)
    assert sorted(job.env.root.rglob("*")) == before


def test_an_import_by_another_version_of_python_blocks(job):
    job.install(TORCH)
    (job.env.site / "a.pth").write_text(
        "import os, sys; 'OLD' in os.environ and setattr(sys, 'version_info', (3, 8))"
    )
    job.test(["env", "OLD=1", *python("import torch")])
    assert "torch/__init__.py (Python 3.8)" in job.message("wrong_import")


def test_a_module_that_the_wheel_lacks_is_named_whatever_the_project_is_called(job):
    job.install({"notes.txt": ""})
    write({"src/flame.py": "", "src/conftest.py": "", "src/test_a.py": ""})
    job.test(python(f"{FROM_SRC}import conftest, flame, json, test_a"))
    assert job.codes() == ["not_imported"]
    assert f"imported flame from {job.checkout}/src/flame.py, which" in job.message("not_imported")
