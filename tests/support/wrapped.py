"""A test job with a real environment: from `wheelgate test` to the gate's verdict."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from bot.gate.judge import judge
from bot.releases.explain import explain
from bot.releases.receipts import cell_record
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import StagedFile
from bot.wheels.metadata import project_of
from bot.wheels.receipt import Receipt
from handlers.job.main import run
from tests.support import runs
from tests.support.installs import Venv, staged_digest, write_wheel
from tests.support.policies import POLICY

PYTHON = "{}.{}".format(*sys.version_info)
LABELS = f"--platform linux --python {PYTHON} --ref {runs.REF} --family gfx1151 --out out/e.json"
PYTEST = "python -m pytest -q -p no:cacheprovider -c pytest.ini"
_RUNNERS = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


class Job:
    """Its working directory is a checkout, and `python` is that of an environment with pytest."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.env, self.wheels = folder, Venv.create(folder / "env"), []
        (runners := folder / "runners").mkdir()
        for name in (*_RUNNERS, "xdist", "execnet"):
            file = Path(importlib.util.find_spec(name).origin)
            source = file.parent if file.stem == "__init__" else file
            (runners / source.name).symlink_to(source)
        (self.env.site / "runners.pth").write_text(f"{runners}\n")
        self.checkout = folder / "checkout"
        self.checkout.mkdir()
        monkeypatch.chdir(self.checkout)
        write({"pytest.ini": "[pytest]\n"})
        for name in [*os.environ]:
            if name.startswith(("PYTEST_", "PYTHON", "GITHUB_", "WHEELGATE_")):
                monkeypatch.delenv(name)
        for name, value in {"REPOSITORY": "acme/wheels", "RUN_ID": "7", "RUN_ATTEMPT": "1"}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        monkeypatch.setenv("PATH", f"{self.env.root}/bin", prepend=os.pathsep)

    def install(self, members, project="torch", *, staged=True, flags=()):
        wheel = write_wheel(self.folder / "dist", project, members)
        self.env.uv(wheel, *flags)
        self.wheels += [wheel] if staged else []

    def arguments(self, command, flags):
        words = command.split() if isinstance(command, str) else command
        return ["test", *LABELS.split(), *flags.split(), "--", *words]

    def test(self, command, flags=""):
        """Run `wheelgate test`, and return its exit status."""
        return run(self.arguments(command, flags))

    def start(self, command, flags="", **options):
        """Start `wheelgate test` as a process."""
        line = [sys.executable, "-m", "handlers.job", *self.arguments(command, flags)]
        return subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options)

    def pack(self, flags):
        return run(["evidence", *LABELS.split(), "--environment=python", *flags.split()])

    @property
    def evidence(self):
        return TypeAdapter(Evidence).validate_json(Path("out/e.json").read_bytes())

    def verdict(self, policy=POLICY):
        """The verdict on a run whose jobs are all green, as behind `|| true`."""
        files = [
            StagedFile(
                name=w.name, size=1, sha256="a" * 64, etag="e", content_sha256=staged_digest(w)
            )
            for w in self.wheels
        ]
        ours = runs.evidence("gfx1151").replace(evidence=self.evidence)
        proof = [runs.installed(project=project_of(files[0].name), filename=files[0].name)]
        other = runs.evidence("gfx94X", python=PYTHON, installed=proof)
        jobs = [each.replace(name=each.name.replace("3.12", PYTHON)) for each in runs.green()]
        uploads = [runs.manifest(python=PYTHON, files=files), other, ours]
        terms = runs.terms(policy.replace('"3.12"', f'"{PYTHON}"'))
        return judge(replace(terms, day=runs.at(0).date()), runs.facts(jobs, uploads))

    def codes(self, policy=POLICY):
        verdict = self.verdict(policy)
        assert (verdict.state == "passed") == (not runs.codes(verdict))
        return runs.codes(verdict)

    def message(self, code):
        [cell] = self.verdict().cells
        return " ".join(each.message for each in cell.reasons if each.code == code)

    def why(self):
        """What `wheelgate why` would print for the first staged wheel."""
        [cell] = self.verdict().cells
        unknown = dict.fromkeys(Receipt.model_fields, "") | {"promoted_at": runs.at(0)}
        receipt = Receipt.model_construct(**unknown | {"removal": None})
        receipt = receipt.replace(cells=[cell_record(cell, runs.terms())])
        return explain(receipt, self.wheels[0].name, (), finished=True)

    def record(self):
        """The receipt's entry for the job's target."""
        [cell] = self.verdict().cells
        return next(t for t in cell_record(cell, runs.terms()).targets if t.family == "gfx1151")
