"""Finding the earlier release whose tests a promotion relies on.

That is a release of the same sources that passed the test suite on another Python or platform, or
the release whose wheels a run has repackaged (`rewrites`).
"""

from collections.abc import Iterable, Sequence

from bot import words
from bot.builds import policies
from bot.builds.policies import InForce
from bot.gate.known_failures import excused_in, records_behind, unexcused
from bot.gate.verdict import CellVerdict
from bot.index.ledger import read_yanks
from bot.policy.cell import Cell
from bot.releases.clearance import Stop, refused
from bot.releases.model import Promotion
from bot.releases.onward.candidates import in_suite, uncovered
from bot.releases.stops import stopped
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord, Receipt, SuiteRecord
from bot.wheels.search import version_key
from bot.wheels.yanks import placed_files
from bot.work.context import Context


async def suite_of_candidate(
    context: Context, current: InForce, name: str, source: Receipt
) -> SuiteRecord | Stop | None:
    """Find a passed test suite of another release that also covers the `source` release.

    Returns None if `source` must pass a suite itself, and a Stop if it must wait or is refused.
    """
    policy, channel = current.policy, current.policy.channels[name]
    if own := [cell for cell in source.cells if in_suite(policy, channel, Cell.of(cell))]:
        left = words.some(cell.label for cell in uncovered(policy, channel, source.cells, own))
        fault = f"The suite tests no cell with the ref, commit, versions and families of {left}."
        return refused(fault) if left else None
    names = filter(None, (parse_name(file.name) for file in source.files))
    versions = {version_key(parsed.version) for parsed in names}
    for promotion, receipt in await _releases(context, current, name, versions):
        passed = {Cell.of(cell) for cell in receipt.suite.cells} if receipt.suite else ()
        tested = [cell for cell in receipt.cells if Cell.of(cell) in passed]
        tested = [cell for cell in tested if in_suite(policy, channel, Cell.of(cell))]
        same_run = receipt.run_id == source.run_id
        fits = not uncovered(policy, channel, source.cells, tested, same_run=same_run)
        if fits and receipt.suite and not await stopped(context, current, promotion):
            refs = {cell.ref for cell in source.cells}
            results = [cell for cell in receipt.suite.cells if cell.ref in refs]
            return _refuse_unexcused(context, current, promotion, results) or receipt.suite
    message = (
        f"It waits for a release of Python {channel.suite_python} with its ref, commits, versions "
        "and families to pass the suite, from its own run if that built the suite's platform. "
        f"Promote that one to {name} too."
    )
    return Stop("testing", (message,))


async def awaited_candidate(context: Context, promotion: Promotion) -> Stop | None:
    """Return a Stop if the database shows that a promotion awaits another release's test suite."""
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
    """Record in a receipt which release of channel `name` each cell was repackaged from.

    Each cell also inherits that original's known failures. Returns a Stop if an original is
    missing, does not match, or is held, yanked or discarded.

    The original is found by the hashes that `stage --rewrites` recorded, since an id that a job
    names would prove nothing. It must have passed its channel's suite, if there is one, and today's
    policy must still list its known failures.
    """
    hashes = {sha for cell in cells for m in cell.manifests for sha in m.rewrites.values()}
    releases, records = await _releases(context, current, name, hashes), []
    for cell, record in zip(cells, receipt.cells, strict=True):
        label, read = cell.cell.label, {pair for m in cell.manifests for pair in m.rewrites.items()}
        if not read:
            return refused(f"{label} rewrites no release of {name}. Stage it with --rewrites.")
        holders = (
            (promotion, release, old)
            for promotion, release in releases
            for old in release.cells
            if Cell.of(old) == cell.cell and read <= {(f.name, f.sha256) for f in old.files}
        )
        if (holder := next(holders, None)) is None:
            return refused(f"{label} rewrites files that are no release of that cell in {name}.")
        promotion, original, old = holder
        if current.policy.channels[name].workflows and not original.suite:
            return refused(f"{label} rewrites {original.id}, which has passed no suite.")
        versions = {_release_of(file) for file, _ in read}
        if new := words.some(f.name for f in record.files if _release_of(f.name) not in versions):
            return refused(f"{original.id} has no such project or version as {new}.")
        families = {target.family for target in record.targets}
        old = old.replace(targets=tuple(t for t in old.targets if t.family in families))
        results = list(records_behind(original, old))
        if stop := _refuse_unexcused(context, current, promotion, results):
            return stop
        records.append(_with_known_failures(record, results).replace(rewritten_from=original.id))
    receipt = receipt.replace(cells=tuple(records))
    return await original_stopped(context, current, receipt) or receipt


def _refuse_unexcused(
    context: Context, current: InForce, release: Promotion, results: Sequence[CellRecord]
) -> Stop | None:
    """Return a refusal if today's policy does not excuse a release's failed tests."""
    reasons = unexcused(results, current.policy, context.today())
    return refused(f"It rests on the tests of {release.id}.", *reasons) if reasons else None


def _with_known_failures(record: CellRecord, results: Sequence[CellRecord]) -> CellRecord:
    """Return a cell's record with the known failures of its earlier test `results` merged in."""
    same = [record, *(result for result in results if Cell.of(result) == Cell.of(record))]
    targets = (t.replace(known_failures=excused_in(same, t.family)) for t in record.targets)
    return record.replace(targets=tuple(targets))


async def original_stopped(context: Context, current: InForce, receipt: Receipt) -> Stop | None:
    """Return a Stop if a release that this run repackaged is held, yanked or discarded."""
    ids = [cell.rewritten_from for cell in receipt.cells if cell.rewritten_from]
    if receipt.origins or not ids:
        return None
    for original in await context.db.promotions.find(id=ids):
        assert original.receipt
        store = current.policy.channels[original.channel].destination
        stop = await stopped(context, current, original)
        if stop := stop or await context.blocking(yanked_with_another, original.receipt, store):
            details = (f"It rewrites {original.id}.", *stop.details)
            return Stop("held", details) if stop.state == "held" else refused(*details)
    return None


def yanked_with_another(source: Receipt, origin: Destination) -> Stop | None:
    """Refuse to promote a release if one of its files was yanked as part of another release.

    The onward copy of that file would not be marked as yanked.
    """
    marks = read_yanks(open_store(origin.home)).marks()
    for key, (_, file) in placed_files(source, origin).items():
        if (reason := marks.get(key)) is not None:
            fault = f"{file.name} was yanked with another release: {reason}"
            return refused(fault, f"If it is sound, unyank {source.id} and promote again.")
    return None


async def _releases(
    context: Context, current: InForce, name: str, keys: Iterable[str]
) -> list[tuple[Promotion, Receipt]]:
    """Find channel `name`'s releases that have one of these hashes or versions, newest first."""
    found = await context.db.promotions.search(keys, repository=current.repository, channel=name)
    return [(release, release.receipt) for release in found if release.receipt]


def _release_of(file: str) -> tuple[str, str] | None:
    """Return a file's project and base version, which stay the same when a wheel is repackaged."""
    name = parse_name(file)
    return (name.project, name.version.base_version) if name else None
