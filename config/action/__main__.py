"""Starts the copy of the job client that install.py made. The copy can move, and change Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

CLIENT = Path(__file__).resolve().parent
SHADOW_SECONDS = 120
sys.path[:0] = [str(CLIENT / "lib"), str(CLIENT)]
# A container sees the copy under another path than the job does, and lacks the job's variables.
os.environ.setdefault("WHEELGATE_RECORDS", str(CLIENT / "records"))
for variable, value in json.loads((CLIENT / "job.json").read_bytes()).items():
    os.environ.setdefault(variable, value)


def add_packages(name: str, python: str = "3.10") -> None:
    """Put those of requirements-NAME.txt on the path. The first call fetches them."""
    from pinned import unpack

    if not (folder := CLIENT / f"{name}-{python}").exists():
        unpack(CLIENT / f"requirements-{name}.txt", folder, python)
    sys.path.insert(1, str(folder))


def run_in_shadow(options: list[str], command: list[str]) -> int:
    """Run the tests unwatched, then record their reports. Return the tests' status in any case."""
    from handlers.job.process import Process

    with Process() as process:
        status = process.run(command, os.environ)
    if not process.stopped_by and any(x.startswith(("--junit", "--optional-")) for x in options):
        record = [sys.executable, "-ISXutf8", str(CLIENT), "evidence", "--environment=python"]
        try:
            marked = {**os.environ, "WHEELGATE_SHADOW": "1"}
            subprocess.run([*record, *options], env=marked, timeout=SHADOW_SECONDS, check=True)
        except (OSError, subprocess.SubprocessError):
            print("::warning::wheelgate could not record these tests.")
    return status - 2**32 if status >= 2**31 else status  # Python exits with a signed number.


defaults = json.loads((CLIENT / "defaults.json").read_bytes())
if sys.argv[1:2] == ["test"] and defaults.get("shadow") and "--" in sys.argv[:-1]:
    cut = sys.argv.index("--")
    sys.exit(run_in_shadow(sys.argv[2:cut], sys.argv[cut + 1 :]))

# The defaults come first, so the command line's own options replace them.
if sys.argv[1:2] == ["test"] and defaults.get("policy"):
    sys.argv.insert(2, f"--policy={CLIENT / 'policy.toml'}")
if sys.argv[1:2] in (["test"], ["evidence"]):
    sys.argv[2:2] = defaults.get("labels", [])

if sys.argv[1:2] == ["stage"] and any(x.startswith(("s3://", "--to=s3://")) for x in sys.argv):
    add_packages("s3")

if sys.argv[1:2] == ["gate"]:
    if sys.version_info < (3, 11):
        print(
            "::error::wheelgate gate needs Python 3.11 or later. "
            "Put actions/setup-python before wheelgate's Action."
        )
        sys.exit(2)
    add_packages("gate", "{}.{}".format(*sys.version_info))
    from handlers.cli.main import main
else:
    from handlers.job.main import main

main()
