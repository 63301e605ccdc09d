"""Everything public that takes a server to see, from one world."""

import time
from contextlib import chdir

from tests.released.old_world import open_world
from tests.released.surface import server
from tests.released.surface.command_line import CommandLine


async def take_tour(folder):
    """By the name of the file that holds the released commit's answer, today's."""
    async with open_world(folder, time.time()) as world:
        names, slash_commands = await server.play(world)
        routes = await server.read_routes(world, names)
        fields = await server.read_json_routes(world)
        metrics = await server.read_metrics(world)
        await world.rig.stop()
        (folder / "job").mkdir()
        with chdir(folder / "job"):
            commands = CommandLine(world, names)
            await commands.call_all(folder / "job")
    return {
        "slash-commands": slash_commands,
        "routes": routes,
        "metrics": metrics,
        "json-fields": fields | commands.shapes,
        "exit-statuses": commands.statuses,
        "step-outputs": {name: _form(value) for name, value in commands.outputs.items()},
        "audit-codes": commands.audit_codes,
    }


def _form(output):
    """A step's output, without the folder of the store."""
    return output.rpartition("/stores/")[2]
