"""Pure rules that derive an onward promotion's id, build and receipt from the upstream receipt."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from bot.builds.model import Build, Carrier
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.releases.model import Decision, Promotion
from bot.releases.onward.families import with_families
from bot.releases.receipts import cell_record
from bot.wheels.manifest import Manifest
from bot.wheels.receipt import CellRecord, EarlierRelease, Receipt, SuiteRecord

LOOK_BACK = timedelta(days=7)
"""How long after its soak time ends a release can still be promoted onward automatically."""


def onward_id(receipt_id: str, channel: str) -> str:
    """Return an onward promotion's id: the upstream receipt's id plus the channel's name.

    A yank of the upstream release finds the onward promotion by this prefix.
    """
    return f"{receipt_id}-{channel}"


def workflow_of(policy: Policy, name: str, receipt: Receipt) -> str | None:
    """Return the policy's name for the workflow that built a release. None if it is gone."""
    for key in policy.building(name).workflows:
        workflow = policy.workflows[key]
        if workflow.file == receipt.workflow and receipt.cells[0].platform in workflow.platforms:
            return key
    return None


def carrier_of(policy: Policy, sha256: str, promotion: Promotion, receipt: Receipt) -> Carrier:
    """Create the build record that stores an onward promotion's frozen policy. It has no run."""
    workflow = workflow_of(policy, promotion.channel, receipt)
    assert workflow
    return Carrier(
        id=promotion.build_id,
        repository=promotion.repository,
        channel=promotion.channel,
        workflow=workflow,
        file=receipt.workflow,
        policy_sha256=sha256,
        state="finished",
        created_at=promotion.created_at,
        cells=promotion.cells,
    )


def soaked_at(channel: Channel, released_at: datetime) -> datetime | None:
    """Return when a release is due for automatic onward promotion. None without `soak_hours`."""
    hours = channel.soak_hours
    return None if hours is None else released_at + timedelta(hours=hours)


def newest_of_cells(releases: Iterable[Promotion]) -> Iterator[Promotion]:
    """Yield each release that is the newest for at least one cell. Pass them newest first."""
    seen: set[Cell] = set()
    for release in releases:
        if not seen.issuperset(release.cells):
            yield release
        seen.update(release.cells)


def own_families(receipt: Receipt, terms: Terms, draft: Receipt | None = None) -> Receipt:
    """Reduce an upstream receipt to the onward channel's families and the files that they need.

    If the promotion has begun, the families in its `draft` receipt are kept too.
    """
    begun = {Cell.of(cell): cell.targets for cell in draft.cells} if draft else {}

    def narrowed(cell: CellRecord) -> CellRecord:
        own = {*terms.expect(Cell.of(cell)).families, *(terms.channel.test or ())}
        own.update(target.family for target in begun.get(Cell.of(cell), ()))
        return with_families(cell, own, terms)

    return receipt.replace(cells=tuple(map(narrowed, receipt.cells)))


def is_same_release(one: Receipt, other: Receipt) -> bool:
    """Whether two copies of a receipt agree on every cell, target and file."""

    def claims(receipt: Receipt) -> list[object]:
        return [
            (
                Cell.of(cell),
                {(target.family, target.outcome) for target in cell.targets},
                {(file.name, file.sha256, file.kept) for file in cell.files},
            )
            for cell in receipt.cells
        ]

    return claims(one) == claims(other)


def part_of(verdict: Verdict, cells: Collection[Cell]) -> Verdict:
    """Narrow a test suite's verdict to the cells of one release, which pass or fail together.

    A verdict whose scope is the whole run is returned unchanged.
    """
    if verdict.scope == "run":
        return verdict
    return verdict.replace(scope="run", cells=tuple(x for x in verdict.cells if x.cell in cells))


def has_tested(suite: Build, released: Iterable[Manifest]) -> bool:
    """Tell if a test suite's run was planned for every file in the `released` manifests."""

    def files(manifests: Iterable[Manifest]) -> set[tuple[Cell, str, str]]:
        return {(Cell.of(m), file.name, file.sha256) for m in manifests for file in m.files}

    return files(released) <= files(suite.released)


def suite_record(suite: Build, cells: Sequence[CellVerdict], terms: Terms) -> SuiteRecord:
    assert suite.run
    return SuiteRecord(
        workflow=suite.file,
        run_id=suite.run.id,
        run_url=suite.run.url,
        run_attempt=suite.run.attempt,
        cells=tuple(cell_record(cell, terms).replace(files=()) for cell in cells),
        retries=suite.retries,
    )


def onward_receipt(
    source: Receipt,
    carrier: Build,
    promotion: Promotion,
    decision: Decision,
    current_policy: str,
    suite: SuiteRecord | None,
) -> Receipt:
    """Make an onward channel's receipt from the upstream receipt, which is added to `origins`."""
    last = EarlierRelease(
        receipt_id=source.id, **source.model_dump(include=set(EarlierRelease.model_fields))
    )
    return source.replace(
        id=promotion.id,
        build_id=carrier.id,
        repository=carrier.repository,
        channel=carrier.channel,
        policy_sha256=carrier.policy_sha256,
        current_policy_sha256=current_policy,
        actor=decision.actor,
        reason=decision.reason,
        promoted_at=decision.at,
        origins=(*source.origins, last),
        suite=suite,
    )
