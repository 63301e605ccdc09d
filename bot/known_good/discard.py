"""Discarding a run, even one that is in the known-good indexes but no longer in the database."""

from dataclasses import replace

from bot.builds import policies
from bot.errors import WheelgateError
from bot.known_good import indexes
from bot.known_good.model import Entry
from bot.known_good.site import Site, sites_of
from bot.releases import holds
from bot.releases.model import Decision
from bot.releases.reconcile.decisions import discard_record, note_discards
from bot.work.context import Context


async def discard(
    context: Context, repository: str, run_id: int, decision: Decision
) -> holds.Discarded:
    """Discard a run, and remove it from the known-good pages without waiting for a server."""
    policy = (await policies.required(context, repository, afresh=False)).policy
    sites = [s for s in sites_of(policy) if context.may_write(repository, s.destination.store)]
    done = None
    if not await context.db.builds.count(repository=repository, run_id=run_id):
        for site in sites:
            for entry in (await context.blocking(_entries_of, site, run_id))[:1]:
                run = repository, site.name, run_id, entry.build_id
                await note_discards(context.db, [discard_record("discard", *run, decision)])
                await context.wake(*await holds.known_good_wakes(context, *run[:3]))
                warnings = await holds.save_decisions(context, repository, site.name)
                done = holds.Discarded(run_id, (), warnings)
    done = done or await holds.discard(context, repository, run_id, decision)
    for site in sites:
        try:
            entries = await context.blocking(_entries_of, site, run_id)
            await context.blocking(indexes.bar, site, entries)
        except WheelgateError as error:
            still = f"The known-good indexes of {site.name} offer it until the server writes them."
            done = replace(done, warnings=[*done.warnings, f"{still} {error}"])
    return done


def _entries_of(site: Site, run_id: int) -> list[Entry]:
    return [e for entries in indexes.read_all(site).values() for e in entries if e.run_id == run_id]
