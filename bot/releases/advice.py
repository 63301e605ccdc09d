"""What a yank leaves on offer."""

from collections.abc import Sequence

from bot.releases.holds import known_good_wakes
from bot.wheels.receipt import Receipt
from bot.work.context import Context


async def discard_advice(context: Context, repository: str, yanked: Sequence[Receipt]) -> list[str]:
    """After a yank, a note for each of its runs whose blocked cells may still be known-good."""
    notes = []
    for run_id, channel in sorted({(each.run_id, each.channel) for each in yanked}):
        build = await context.db.builds.first(repository=repository, run_id=run_id, channel=channel)
        if not (build and build.verdict and await known_good_wakes(context, repository, channel)):
            continue
        blocked = (cell for cell in build.verdict.cells if cell.state != "passed")
        if any(target.outcome == "passed" for cell in blocked for target in cell.targets):
            notes.append(
                f"The unreleased cells of run {run_id} stay in the known-good indexes of the "
                "families on which they passed. To take those out too, discard the run."
            )
    return notes
