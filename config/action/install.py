"""Copies the job client into a new folder of RUNNER_TEMP, and puts it on the later steps' PATH."""

import json
import os
import shutil
import sys
import uuid
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))  # Isolated mode leaves it out.

import inputs  # noqa: E402
from pinned import unpack  # noqa: E402

OF_JOB = (
    *("GITHUB_REPOSITORY", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_REF_NAME"),
    *("RUNNER_NAME", "WHEELGATE_CHECK_RUN_ID"),
)
"""The variables that a record is made from."""
LAUNCHER = """\
import os, runpy, sys
client = os.path.dirname(os.path.dirname(os.path.realpath(sys.argv[0])))
runpy.run_path(client, run_name="__main__")
"""


def main() -> None:
    labels = inputs.options("python", "ref", "family")
    files = {"policy.toml": inputs.fetch_policy()} if inputs.given("policy") else {}
    defaults = {"labels": labels, "policy": bool(files), "shadow": inputs.is_shadow()}
    install(files | {"defaults.json": json.dumps(defaults).encode()})


def install(files: dict[str, bytes]) -> Path:
    """Install the client unless this job has it, put `files` in its folder, and return that."""
    installed = os.environ.get("WHEELGATE_CLIENT")
    client = Path(installed) if installed else copy_client()
    for name, data in files.items():
        (client / name).write_bytes(data)
    if installed:
        print("wheelgate is installed in this job already, and keeps its records.")
        return client
    variables = {
        "WHEELGATE_CLIENT": client,
        "WHEELGATE_RECORDS": client / "records",
        "WHEELGATE_CHECK_RUN_ID": os.environ.get("WHEELGATE_CHECK_RUN_ID", ""),
    }
    append("GITHUB_PATH", f"{client / 'bin'}\n")
    # This comes last, since WHEELGATE_CLIENT tells later steps that the client works.
    append("GITHUB_ENV", "".join(f"{name}={value}\n" for name, value in variables.items()))
    return client


def copy_client() -> Path:
    client = Path(os.environ["RUNNER_TEMP"], f"wheelgate-{uuid.uuid4().hex[:12]}")
    (client / "records").mkdir(parents=True)
    unpack(HERE / "requirements.txt", client / "lib")
    for package in ("bot", "handlers"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(HERE.parents[1] / package, client / "lib" / package, ignore=ignored)
    for name in ("__main__.py", "pinned.py", "requirements-s3.txt", "requirements-gate.txt"):
        shutil.copy(HERE / name, client)
    job = {name: os.environ[name] for name in OF_JOB if name in os.environ}
    (client / "job.json").write_text(json.dumps(job))
    (client / "defaults.json").write_text("{}")
    python = write_launcher(client)
    print(f"Installed wheelgate in {client}. It runs on {python}.", flush=True)
    return client


def write_launcher(client: Path) -> str:
    """Write bin/wheelgate, and return the Python that it starts.

    On Windows it is an .exe, since cmd would not come back from a .cmd to run the next line.
    """
    # The job may delete or replace a virtual environment, but not the Python behind it.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    sys.path.insert(0, str(client / "lib"))
    from distlib.scripts import ScriptMaker, enquote_executable  # type: ignore[import-not-found]

    maker = ScriptMaker(None, str(client / "bin"))
    maker.executable, maker.script_template = enquote_executable(python), LAUNCHER
    maker.variants = {""}
    # -I and -S hide the job's modules from the client, and change no variable that tests inherit.
    maker.make("wheelgate = client:main", {"interpreter_args": ["-ISXutf8"]})
    shutil.rmtree(client / "lib" / "distlib")
    return python


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", newline="\n") as file:
        file.write(text)


if __name__ == "__main__":
    main()
