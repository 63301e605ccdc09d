"""Queries the tests' Python interpreter for its version, installed projects and import paths."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bot.errors import BadInput

TIMEOUT_SECONDS = 120
"""How long the interpreter that `--environment` names may take to answer."""


@dataclass(frozen=True)
class Interpreter:
    """What the tests' Python interpreter reports about itself."""

    version: str
    """The Python version, such as 3.12."""
    label: str
    """The version as a policy writes it: 3.13t if it is free-threaded."""
    sites: dict[str, list[str]]
    """Each folder of `sys.path` in order, with its `.dist-info` and `.egg-info` entries."""
    imports: dict[str, list[str]]
    """For each top-level module in `sites`, the file or folders that importing it would use."""


def ask_interpreter(python: str) -> Interpreter:
    """Ask a Python for its packages and import paths. It inherits PYTHONPATH, as the tests do."""
    program = shutil.which(python)
    if not program:
        fault = "is a folder" if os.path.isdir(python) else "is not a program"  # noqa: PTH112
        raise _unusable(python, fault)
    with tempfile.TemporaryDirectory() as scratch:
        # A script's own folder takes the place of the working directory on sys.path.
        script, answer, log = (Path(scratch, name) for name in ("a-probe.py", "a.json", "a.log"))
        shutil.copyfile(Path(__file__).with_name("interpreter_probe.py"), script)
        try:
            with log.open("wb") as errors:
                subprocess.run(
                    [program, "-B", script, answer],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    timeout=TIMEOUT_SECONDS,
                    check=False,
                )
        except subprocess.TimeoutExpired:
            raise _unusable(python, f"did not answer within {TIMEOUT_SECONDS} s") from None
        except OSError as error:
            raise _unusable(python, f"cannot be run ({error.strerror})") from None
        try:
            return Interpreter(**json.loads(answer.read_bytes()))
        except (OSError, ValueError):
            said = log.read_text(errors="replace").strip().rpartition("\n")[2][:200]
            raise _unusable(python, f"did not list its packages ({said or 'no output'})") from None


def _unusable(python: str, fault: str) -> BadInput:
    return BadInput(
        f"--environment {python[:200]!r} {fault}. Give the Python of the tests, "
        "3.9 or later, such as .venv/bin/python."
    )
