"""Plays the story on each kind of database, and saves what is left of it."""

from bot.sandbox.state.checks import Suite
from handlers.cli.demo.rig import open_rig
from tests.released import saved_database, saved_store
from tests.released.making import save_world, separate_check_ids, stopped_clock
from tests.released.saved import FIRST
from tests.support.world import World

from .story import Story

PRUNE = """
DELETE FROM app_note WHERE kind = 'progress' AND id IN
    (SELECT CAST(run_id AS TEXT) FROM app_build WHERE state = 'finished' AND channel <> 'preview')
"""
OVER = ["flaked", "yanked", "fan-out"]
"""Runs that are not read again, so their artifacts, staged files and drafts are left out."""


async def make_database(root, minio, url):
    """Writes the dump, and returns the texts of GitHub and the store that go with it."""
    saved_store.restore(minio, {})
    async with open_rig(root, stopped_clock(root / "clock")) as rig:
        rig.environ["DATABASE_URL"] = url
        story = Story(World(rig))
        with separate_check_ids(rig.github, Suite):
            await story.play()
    over = [story.runs[name] for name in OVER]
    for run in rig.repo.runs:
        if run.id in over:
            run.artifacts.clear()
    saved_database.execute(url, PRUNE)

    def is_wanted(key):
        if not key.startswith("staging/"):
            return "/drafts/" not in key or key.startswith("stable/")
        return key.endswith(".whl") and int(key.split("/")[3]) not in over

    return save_world(FIRST, story, minio, is_wanted)
