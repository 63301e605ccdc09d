"""Starts the copy of the job client that install.py made. The copy can move, and change Python."""

import json
import os
import sys
from pathlib import Path

CLIENT = Path(__file__).resolve().parent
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
