"""Starts the copy of the job client that install.py made. The copy can move, and change Python."""

import os
import sys
from pathlib import Path

CLIENT = Path(__file__).resolve().parent
sys.path[:0] = [str(CLIENT / "lib"), str(CLIENT)]
# A container sees the copy under another path than the job does.
os.environ.setdefault("WHEELGATE_RECORDS", str(CLIENT / "records"))

if sys.argv[1:2] == ["stage"] and any(x.startswith(("s3://", "--to=s3://")) for x in sys.argv):
    from pinned import unpack

    if not (CLIENT / "s3").exists():
        unpack(CLIENT / "requirements-s3.txt", CLIENT / "s3")
    sys.path.insert(1, str(CLIENT / "s3"))

from handlers.job.main import main  # noqa: E402

main()
