"""Steps of the stories in which the repository changes its name."""

import sqlalchemy as sa

from bot.db import schema
from bot.releases import holds
from bot.releases.model import Decision

OLD, NEW, TRANSFERRED = "acme/wheels", "acme/gpu-wheels", "pytorch/wheels"


async def serve(world, *names):
    """Restart the server with a config that has these names."""
    await world.stop()
    stores = f'stores = ["{world.stores.as_uri()}"]'
    tables = (f'[repositories."{name}"]\n{stores}\n' for name in names)
    (world.root / "server.toml").write_text("".join(tables))
    await world.rig.start()


async def set_hold(world, repository, *, on=True):
    decision = Decision(actor="boss", reason="Bad driver.", at=world.context.now())
    change = holds.hold if on else holds.resume
    changed = await change(world.context, repository, "nightly", decision)
    await world.settle()
    return changed


async def rows_naming(world, name):
    """The tables that still have a row under a name."""
    note, work = schema.note, schema.work
    tables = [each for each in schema.metadata.sorted_tables if "repository" in each.c]
    queries = {each.name: sa.select(each).filter_by(repository=name) for each in tables}
    queries["notes"] = sa.select(note).where(note.c.scope == name, note.c.kind != "identity")
    queries["work"] = sa.select(work).where(work.c.key.contains(f":{name}"))
    return await world.db.connections.read(
        lambda db: [table for table, query in queries.items() if db.execute(query).first()]
    )
