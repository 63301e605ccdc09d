"""Makes the data in this folder with the code of 2de6d4b. ../making.py says how to run it."""

from bot.sandbox.state.checks import FakeSuite
from handlers.cli.demo.rig import open_rig
from tests.released import making, saved, saved_store, views
from tests.released.old_world import open_old_world, reserve_release_url
from tests.released.public import read_public
from tests.released.saved import SECOND
from tests.support.world import World

from .make_uploads import make_uploads
from .story import Story

OVER = ["removed", "half removed", "kept"]
"""Runs that are not read again, so their artifacts and staged files are left out."""


async def make_database(root, minio, url):
    saved_store.restore(minio, {})
    async with open_rig(root, making.stopped_clock(root / "clock")) as rig:
        rig.environ["DATABASE_URL"] = url
        story = Story(World(rig))
        with making.separate_check_ids(rig.github, FakeSuite), reserve_release_url():
            await story.play()
    over = [story.runs[name] for name in OVER]
    for run in rig.repo.runs:
        if run.id in over:
            run.artifacts.clear()

    def is_wanted(key):
        if key.startswith("staging/"):
            return key.endswith((".whl", ".metadata")) and int(key.split("/")[3]) not in over
        return True

    return making.save_world(SECOND, story, minio, is_wanted)


async def make_views(root, minio, url):
    """Note what the commands report of the saved database and store."""
    async with open_old_world(SECOND, root, minio, url) as world:
        lines = [f"history --channel {name} --json" for name in world.policy.channels]
        keys = [
            key
            for at in ("stable", "weekly/torch")
            for key in saved_store.keys(minio, f"{at}/torch-")
        ]
        lines += [f"why {key} --json" for key in keys if key.endswith(".whl")]
        commands = {line: await views.command_output(world, line) for line in lines}
    return {"shown/commands.json": saved.format_json(commands) + "\n"}


async def make_public(root, minio, url):
    async with open_rig(root) as rig:
        rig.environ["DATABASE_URL"] = url
        return {"public.json": saved.format_json(await read_public(World(rig))) + "\n"}


if __name__ == "__main__":
    making.main(SECOND, make_uploads, databases=make_database, views=make_views, public=make_public)
