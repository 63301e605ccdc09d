"""Shared manifests: the pure wheels and sdists that one job builds for every cell of a ref."""

from bot.gate.reasons import Code, Reason
from bot.gate.records import record_of
from bot.gate.roster import Roster
from bot.gate.terms import BuildOrLeg
from bot.wheels.manifest import Manifest


def serves_a_cell(roster: Roster, place: BuildOrLeg) -> bool:
    """Whether a build is shared by the cells of one of the run's refs, or no ref is known yet."""
    refs = {cell.ref for cell in (*roster.cells, *roster.excluded)}
    return place in roster.shared_builds and (place.cell.ref in refs or not refs)


def with_shared(roster: Roster, manifest: Manifest, own: BuildOrLeg) -> Manifest | Reason:
    """Add the files that all cells of a ref share to one cell's manifest, or return why not."""
    for place in (place for place in roster.shared_builds if place.cell.ref == manifest.ref):
        if (history := roster.claim(place).history) and not history.job.done:
            continue  # Every cell waits for that job.
        found = record_of(roster, place, required=True)
        if isinstance(found, Reason):
            return found.replace(family=own.family, message=f"{found.message} It is a shared one.")
        assert isinstance(found, Manifest)
        if fault := outside_staging(found, roster.terms.channel.staging or "", own):
            return fault
        files = (file.replace(location=found.location) for file in found.files)
        try:
            manifest = manifest.replace(files=(*manifest.files, *files))
        except ValueError as error:
            message = f"With the shared files, {error}. Stage a shared file in one job only."
            return Reason(code=Code.MANIFEST_AMBIGUOUS, message=message, family=own.family)
    return manifest


def outside_staging(manifest: Manifest, staging: str, place: BuildOrLeg) -> Reason | None:
    """Return a blocker if a manifest's files are outside its run's folder in the staging store."""
    if not staging or manifest.is_inside(staging):
        return None
    message = (
        f"The manifest points to {manifest.location or 'no store'}, which is not this run's part "
        f"of {staging}. Check --to of `wheelgate stage`."
    )
    return Reason(code=Code.MANIFEST_FOREIGN, message=message, family=place.family)
