"""Plays the story on each kind of database, and saves what is left of it."""

from handlers.cli.demo.rig import open_rig
from tests.released import saved, saved_database, saved_github, saved_store
from tests.support.world import World

from .story import START, Story, separate_check_ids, stopped_clock

# The server would delete these rows by and by, and they are most of the dump. Some stay.
PRUNE = """
DELETE FROM app_delivery WHERE handled AND id NOT IN
    (SELECT id FROM app_delivery WHERE handled ORDER BY received_at DESC LIMIT 3);
DELETE FROM app_note WHERE kind = 'progress' AND id IN
    (SELECT CAST(run_id AS TEXT) FROM app_build WHERE state = 'finished' AND channel <> 'preview');
DELETE FROM {dbos}workflow_status WHERE status = 'SUCCESS' AND workflow_uuid NOT IN
    (SELECT workflow_uuid FROM {dbos}workflow_status WHERE status = 'SUCCESS' LIMIT 2);
DELETE FROM {dbos}operation_outputs WHERE {orphaned};
DELETE FROM {dbos}workflow_input WHERE {orphaned};
DELETE FROM {dbos}workflow_output WHERE {orphaned};
"""
# A heartbeat is in real time. On a machine with an earlier date, the server would seem alive.
AGE_HEARTBEAT = f"UPDATE app_replica SET seen_at = {START}"
OVER = ["flaked", "yanked", "fan-out"]
"""Runs that are not read again, so their artifacts, staged files and drafts are left out."""


async def make_database(root, minio, url):
    """Writes the dump, and returns the texts of GitHub and the store that go with it."""
    saved_store.restore(minio, {})
    async with open_rig(root, stopped_clock(root / "clock")) as rig:
        rig.environ["DATABASE_URL"] = url
        story = Story(World(rig))
        with separate_check_ids(rig.github):
            await story.play()
    over = [story.runs[name] for name in OVER]
    for run in rig.repo.runs:
        if run.id in over:
            run.artifacts.clear()

    kind = url.partition(":")[0]
    dbos = "dbos." if kind == "postgres" else ""
    orphaned = f"workflow_uuid NOT IN (SELECT workflow_uuid FROM {dbos}workflow_status)"
    saved_database.execute(url, PRUNE.format(dbos=dbos, orphaned=orphaned) + AGE_HEARTBEAT)
    addresses = {rig.github.web_url: saved.GITHUB, minio.endpoint: saved.MINIO}
    saved.write_text(f"{kind}.sql", saved.replace_all(saved_database.dump(url), addresses))

    def is_wanted(key):
        if not key.startswith("staging/"):
            return "/drafts/" not in key or key.startswith("stable/")
        return key.endswith(".whl") and int(key.split("/")[3]) not in over

    names = {"runs": story.runs, "issues": story.issues}
    files = {
        "github.json": names | saved_github.save(rig.github),
        "store.json": saved_store.save(minio, is_wanted),
    }
    return {
        name: saved.replace_all(saved.format_json(data), addresses) + "\n"
        for name, data in files.items()
    }
