"""The promotions of one run, in every channel."""

from typing import Any

from bot.db.database import Database
from bot.releases.model import Promotion


async def promotions_of_run(
    db: Database, repository: str, run_id: int, **filters: Any
) -> list[Promotion]:
    """Find a run's promotions in every channel. Their ids all start with the run's id."""
    rows = await db.promotions.columns("id", repository=repository, **filters)
    return await db.promotions.find(id=[row.id for row in rows if row.id.startswith(f"{run_id}-")])
