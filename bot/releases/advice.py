"""Advice after a yank, about the cells of the same run that the yank does not stop."""

from bot.releases.holds import known_good_wakes
from bot.releases.model import WAITING
from bot.work.context import Context


async def discard_advice(context: Context, repository: str, channel: str, run_id: int) -> list[str]:
    """Advise discarding a yanked run if its other cells may still ship or stay known-good."""
    build = await context.db.builds.first(repository=repository, run_id=run_id, channel=channel)
    if not (build and build.verdict):
        return []
    notes, waiting = [], await context.db.promotions.count(build_id=build.id, state=WAITING)
    if waiting or any(cell.state == "pending" for cell in build.verdict.cells):
        notes.append(
            f"More of run {run_id} may ship after a resume. To stop that, discard the run."
        )
    blocked = (cell for cell in build.verdict.cells if cell.state != "passed")
    partly_good = any(target.outcome == "passed" for cell in blocked for target in cell.targets)
    if partly_good and await known_good_wakes(context, repository, channel):
        notes.append(
            f"The unreleased cells of run {run_id} stay in the known-good indexes of the "
            "families on which they passed. To take those out too, discard the run."
        )
    return notes
