"""Makes the data in this folder, with the code of commit 4b1bd8c.

The data stands for what users have, so never make it again to get a test to pass. To add to it,
run this in a checkout of that commit, with MinIO and PostgreSQL installed:

    git worktree add ../old 4b1bd8c
    cp -r tests/released ../old/tests/
    cd ../old
    .ci/install-tools && make .venv/has-test
    .venv/bin/python -m tests.released.4b1bd8c.make [databases] [views] [uploads] [surface]

Then copy tests/released/4b1bd8c back. If the modules in tests/released have come to import what
that commit lacks, take them from the commit that last changed the data.
"""

import asyncio
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import bot
from bot.logs import configure_logs
from tests.released import saved, saved_database
from tests.support.minio import running_minio, use_environment
from tests.support.postgres import running_postgres

from .make_databases import make_database
from .make_surface import make_surface
from .make_uploads import make_uploads
from .make_views import make_views

PARTS = ["databases", "views", "uploads", "surface"]


def main(parts):
    changed = subprocess.run(["git", "diff", "--quiet", "4b1bd8c", "--", "bot", "handlers"])
    if changed.returncode or Path(bot.__file__).parents[1] != Path.cwd():
        sys.exit("Run this in the root of a checkout of 4b1bd8c.")
    if not set(parts) <= set(PARTS):
        sys.exit(f"The parts are {', '.join(PARTS)}.")
    configure_logs(logging.ERROR)
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_minio() as minio,
        running_postgres() as postgres,
        pytest.MonkeyPatch.context() as patch,
    ):
        use_environment(minio, patch)

        def folder():
            return Path(tempfile.mkdtemp(dir=scratch))

        def with_each_database(make):
            """The two dumps share all other files, so both must lead to the same ones."""
            made = []
            for kind in saved_database.KINDS:
                url = f"sqlite:///{folder()}/db" if kind == "sqlite" else postgres.new_database()
                made.append(asyncio.run(make(folder(), minio, url)))
            for name, text in made[0].items():
                if text != made[1][name]:
                    sys.exit(f"{name} came out differently for the two databases. Run this again.")
                saved.write_text(name, text)

        if "databases" in parts:
            with_each_database(make_database)
        if "views" in parts:
            with_each_database(make_views)
        if "uploads" in parts:
            make_uploads(folder(), minio)
        if "surface" in parts:
            make_surface(folder)


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
