"""Finding the release that another rests on: its candidate's tested cell, or what it rewrites."""

from collections.abc import Sequence

from bot import words
from bot.builds import policies
from bot.builds.policies import InForce
from bot.gate.verdict import CellVerdict
from bot.index.ledger import read_yanks
from bot.policy.cell import Cell
from bot.releases.clearance import Stop, refused
from bot.releases.model import Promotion
from bot.releases.onward.candidates import in_suite, unvouched
from bot.releases.stops import stopped
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import Receipt, SuiteRecord
from bot.wheels.yanks import placed_files
from bot.work.context import Context


async def suite_of_candidate(
    context: Context, current: InForce, name: str, source: Receipt
) -> SuiteRecord | Stop | None:
    """The passed suite that stands for a release. None if the release must pass one itself."""
    policy, channel = current.policy, current.policy.channels[name]
    if own := [each for each in source.cells if in_suite(policy, channel, Cell.of(each))]:
        left = words.some(each.label for each in unvouched(policy, channel, source.cells, own))
        fault = f"The suite tests no cell with the ref, commit, versions and families of {left}."
        return refused(fault) if left else None
    for promotion, receipt in await _releases(context, current, name):
        passed = {Cell.of(each) for each in receipt.suite.cells} if receipt.suite else ()
        tested = [each for each in receipt.cells if Cell.of(each) in passed]
        tested = [each for each in tested if in_suite(policy, channel, Cell.of(each))]
        fits = not unvouched(policy, channel, source.cells, tested)
        if fits and not await stopped(context, current, promotion):
            return receipt.suite
    message = (
        f"It waits for a release of Python {channel.suite_python} with its ref, commit, versions "
        f"and families to pass the suite. Promote that one to {name} too."
    )
    return Stop("testing", (message,))


async def awaited_candidate(context: Context, promotion: Promotion) -> Stop | None:
    """Whether a promotion still waits for its candidate's suite, by the database alone."""
    if promotion.state != "testing":
        return None
    source = await context.db.promotions.first(id=promotion.source_id)
    current = await policies.required(context, promotion.repository, afresh=False)
    if not (source and source.receipt and promotion.channel in current.policy.channels):
        return None
    found = await suite_of_candidate(context, current, promotion.channel, source.receipt)
    return found if isinstance(found, Stop) else None


async def with_originals(
    context: Context, current: InForce, name: str, cells: Sequence[CellVerdict], receipt: Receipt
) -> Receipt | Stop:
    """Name in a receipt the release of channel `name` that each of its cells rewrites."""
    releases, records = await _releases(context, current, name), []
    for cell, record in zip(cells, receipt.cells, strict=True):
        label, read = cell.cell.label, {x for m in cell.manifests for x in m.rewrites.items()}
        if not read:
            return refused(f"{label} rewrites no release of {name}. Stage it with --rewrites.")
        holders = (
            each
            for _, each in releases
            for old in each.cells
            if Cell.of(old) == cell.cell and read <= {(f.name, f.sha256) for f in old.files}
        )
        if (original := next(holders, None)) is None:
            return refused(f"{label} rewrites files that are no release of that cell in {name}.")
        if current.policy.channels[name].workflows and not original.suite:
            return refused(f"{label} rewrites {original.id}, which has passed no suite.")
        versions = {_release_of(file) for file, _ in read}
        if new := words.some(f.name for f in record.files if _release_of(f.name) not in versions):
            return refused(f"{original.id} has no such project or version as {new}.")
        records.append(record.replace(rewritten_from=original.id))
    receipt = receipt.replace(cells=tuple(records))
    return await original_stopped(context, current, receipt) or receipt


async def original_stopped(context: Context, current: InForce, receipt: Receipt) -> Stop | None:
    """The hold, yank or discard of a release that a receipt's own run rewrote."""
    ids = [] if receipt.origins else [x.rewritten_from for x in receipt.cells if x.rewritten_from]
    for each in await context.db.promotions.find(id=ids) if ids else ():
        assert each.receipt
        store = current.policy.channels[each.channel].destination
        stop = await stopped(context, current, each)
        if stop := stop or await context.blocking(yanked_with_another, each.receipt, store):
            details = (f"It rewrites {each.id}.", *stop.details)
            return Stop("held", details) if stop.state == "held" else refused(*details)
    return None


def yanked_with_another(source: Receipt, origin: Destination) -> Stop | None:
    """Refuse a file that another release's yank has marked, since a copy would lose the mark."""
    marks = read_yanks(open_store(origin.home)).marks()
    for key, (_, file) in placed_files(source, origin).items():
        if (reason := marks.get(key)) is not None:
            fault = f"{file.name} was yanked with another release: {reason}"
            return refused(fault, f"If it is sound, unyank {source.id} and promote again.")
    return None


async def _releases(
    context: Context, current: InForce, name: str
) -> list[tuple[Promotion, Receipt]]:
    """A channel's finished releases, the newest first."""
    found = await context.db.promotions.find(
        repository=current.repository, channel=name, state="released", newest="released_at"
    )
    return [(each, each.receipt) for each in found if each.receipt]


def _release_of(file: str) -> tuple[str, str] | None:
    """A file's project and version, without the parts that a rewrite may change."""
    name = parse_name(file)
    return (name.project, name.version.base_version) if name else None
