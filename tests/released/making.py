"""What the scripts that make each commit's data share.

The data stands for what users have, so never make it again to get a test to pass. To add to it,
run that commit's `make.py` in a checkout of the commit, with MinIO and PostgreSQL installed:

    git worktree add ../old COMMIT
    cp -r tests/released ../old/tests/
    cd ../old
    .ci/install-tools && make .venv/has-test
    .venv/bin/python -m tests.released.COMMIT.make [PART]...

Then copy tests/released/COMMIT back. If the modules in tests/released have come to import what
that commit lacks, take them from the commit that last changed the data.
"""

import asyncio
import itertools
import logging
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import pytest

import bot
from bot.logs import configure_logs
from tests.released import saved, saved_database, saved_github, saved_store
from tests.support.minio import running_minio, use_environment
from tests.support.postgres import running_postgres
from tests.support.servers import SharedClock

START = datetime(2024, 3, 4, 9, tzinfo=UTC).timestamp()

# The server would delete these rows by and by, and they are most of the dump. Some stay.
PRUNE = """
DELETE FROM app_delivery WHERE handled AND id NOT IN
    (SELECT id FROM app_delivery WHERE handled ORDER BY received_at DESC LIMIT 3);
DELETE FROM {dbos}workflow_status WHERE status = 'SUCCESS' AND workflow_uuid NOT IN
    (SELECT workflow_uuid FROM {dbos}workflow_status WHERE status = 'SUCCESS' LIMIT 2);
DELETE FROM {dbos}operation_outputs WHERE {orphaned};
DELETE FROM {dbos}workflow_input WHERE {orphaned};
DELETE FROM {dbos}workflow_output WHERE {orphaned};
"""
# A heartbeat is in real time. On a machine with an earlier date, the server would seem alive.
AGE_HEARTBEAT = f"UPDATE app_replica SET seen_at = {START}"


def main(files, make_uploads, **with_database):
    """Make the parts that the command line names, or all."""
    known = [*with_database, "uploads"]
    parts = sys.argv[1:] or known
    changed = subprocess.run(["git", "diff", "--quiet", files.commit, "--", "bot", "handlers"])
    if changed.returncode or Path(bot.__file__).parents[1] != Path.cwd():
        sys.exit(f"Run this in the root of a checkout of {files.commit}.")
    if not set(parts) <= set(known):
        sys.exit(f"The parts are {', '.join(known)}.")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    configure_logs(logging.ERROR)
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_minio() as minio,
        running_postgres() as postgres,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        use_environment(minio, monkeypatch)

        def folder():
            return Path(tempfile.mkdtemp(dir=scratch))

        for make in (make for part, make in with_database.items() if part in parts):
            urls = f"sqlite:///{folder()}/db", postgres.new_database()
            made = [asyncio.run(make(folder(), minio, url)) for url in urls]
            # The two dumps share all other files, so both must lead to the same ones.
            for name, text in made[0].items():
                files.write_text(name, text)
                if text != made[1][name]:
                    files.write_text(f"{name}.postgres", made[1][name])
                    sys.exit(f"{name} differs from {name}.postgres. Run this again.")
        if "uploads" in parts:
            saved_store.restore(minio, {})
            make_uploads(folder(), minio)


def stopped_clock(path):
    """A clock that several processes share, and that moves only when it is put forward."""
    clock = SharedClock(path, speed=1)
    clock._state[0], clock._state[1] = START, 0
    return clock


def separate_check_ids(github, suite_class):
    """Give checks ids of their own. A check and a run are often made at once, in either order."""
    ids, add_check = itertools.count(10_000_000_001), suite_class.add_check

    def add(suite, fields):
        with patch.object(github, "_ids", ids):
            return add_check(suite, fields)

    return patch.object(suite_class, "add_check", add)


def save_world(files, story, minio, is_wanted):
    """Write the database's dump, and return the texts of GitHub and of the store's wanted keys."""
    github, url = story.world.github, story.world.environ["DATABASE_URL"]
    kind = url.partition(":")[0]
    dbos = "dbos." if kind == "postgres" else ""
    orphaned = f"workflow_uuid NOT IN (SELECT workflow_uuid FROM {dbos}workflow_status)"
    saved_database.execute(url, PRUNE.format(dbos=dbos, orphaned=orphaned) + AGE_HEARTBEAT)
    addresses = {github.web_url: saved.GITHUB, minio.endpoint: saved.MINIO}
    files.write_text(f"{kind}.sql", saved.replace_all(saved_database.dump(url), addresses))
    made = {
        "github.json": {"runs": story.runs, "issues": story.issues} | saved_github.save(github),
        "store.json": saved_store.save(minio, is_wanted),
    }
    return {
        name: saved.replace_all(saved.format_json(data), addresses) + "\n"
        for name, data in made.items()
    }


class Job:
    """The steps of run 4711, as processes. It saves what `stage` and `evidence` write."""

    def __init__(self, files, root, minio):
        self.files, self.root, self.minio = files, root, minio
        self.artifact_names = {}
        self.environ = {
            "GITHUB_REPOSITORY": "acme/wheels",
            "GITHUB_RUN_ID": "4711",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_OUTPUT": "output",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": os.pathsep.join([str(Path.cwd()), "site"]),
        }

    def python(self, *arguments, status=0):
        command = [sys.executable, "-m", *arguments]
        environ = os.environ | self.environ
        done = subprocess.run(command, cwd=self.root, env=environ, capture_output=True)
        assert done.returncode == status, done

    def wheelgate(self, *arguments):
        """Save the file that is named last, and return the step's outputs."""
        file, output = arguments[-1], self.root / "output"
        output.write_text("")
        self.python("handlers.cli", *arguments)
        text = (self.root / file).read_text().replace(self.minio.endpoint, saved.MINIO)
        self.files.write_text(f"uploads/{file}", text)
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        [self.artifact_names[file]] = [v for k, v in outputs.items() if k.endswith("_artifact")]
        return outputs

    def save(self):
        self.files.write_json("uploads/artifact-names.json", self.artifact_names)
        self.files.write_json("uploads/store.json", saved_store.save(self.minio))
