"""Opens a saved database, and notes what the commands and /status.json report of it."""

import re

from tests.released import saved, saved_store, views
from tests.released.old_world import open_old_world
from tests.released.saved import FIRST

CHANNELS = ["nightly", "stable", "preview", "fanout"]


async def make_views(root, minio, url):
    """Returns the text of each file."""
    async with open_old_world(FIRST, root, minio, url) as world:
        commands = {line: await views.command_output(world, line) for line in _lines(minio)}
        await world.upgrade()
        status = await views.status_json(world)
    files = {"commands": commands, "status": status}
    return {f"shown/{name}.json": saved.format_json(data) + "\n" for name, data in files.items()}


def _lines(minio):
    for channel in CHANNELS:
        yield f"history --channel {channel} --json"
        yield f"history --channel {channel} --csv"
    for key in saved_store.keys(minio):
        if re.search(r"/torch-2\.(2|10|14)\..*cp312.*\.whl$", key) and "staging" not in key:
            yield f"why {key} --json"
    yield "audit --deep --json"
