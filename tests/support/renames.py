"""Steps of the stories in which the repository changes its name."""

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
    changed = await (holds.hold if on else holds.resume)(world.db, repository, "nightly", decision)
    await world.settle()
    return changed
