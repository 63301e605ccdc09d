"""What an onward channel makes of another's receipt: its build, its suite, and its own receipt."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from bot.builds.model import Build, BuildRequest
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.releases.model import Decision, Promotion
from bot.releases.receipts import cell_record
from bot.wheels.receipt import CellRecord, EarlierRelease, Receipt, SuiteRecord

LOOK_BACK = timedelta(days=7)
"""A release that soaked longer ago than this goes on only by hand."""


def onward_id(receipt_id: str, channel: str) -> str:
    """It starts with the id of each release before it, which is how a yank finds it."""
    return f"{receipt_id}-{channel}"


def carrier_of(
    build_id: str,
    repository: str,
    name: str,
    policy: Policy,
    sha256: str,
    receipt: Receipt,
    at: datetime,
) -> Build | None:
    """The build that stands for a release in an onward channel. It has no run.

    None if the policy no longer has the workflow that built the release.
    """
    cells = tuple(map(Cell.of, receipt.cells))
    for key in policy.building(name).workflows:
        workflow = policy.workflows[key]
        if workflow.file == receipt.workflow and cells[0].platform in workflow.platforms:
            return Build(
                id=build_id,
                repository=repository,
                channel=name,
                workflow=key,
                file=workflow.file,
                policy_sha256=sha256,
                state="finished",
                created_at=at,
                request=BuildRequest(trigger="onward"),
                cells=cells,
            )
    return None


def soaked_at(channel: Channel, released_at: datetime) -> datetime | None:
    """When a release goes on by itself. None if it never does."""
    hours = channel.soak_hours
    return None if hours is None else released_at + timedelta(hours=hours)


def newest_of_cells(releases: Iterable[Promotion]) -> Iterator[Promotion]:
    """Of releases that are given newest first, those that are the newest of one of their cells."""
    seen: set[Cell] = set()
    for each in releases:
        if not seen.issuperset(each.cells):
            yield each
        seen.update(each.cells)


def own_families(receipt: Receipt, terms: Terms) -> Receipt:
    """The part of a release that a channel takes.

    Where each family has an index of its own, those of other families stay behind. In one index
    the host wheel names every family's wheels, so all go.
    """
    origin = terms.origin.destination
    if not origin.per_family:
        return receipt

    def narrowed(cell: CellRecord) -> CellRecord:
        own = {*terms.expect(Cell.of(cell)).families, *(terms.channel.test or ())}
        others = [each.family for each in cell.targets if each.family not in own]
        indexes = {origin.index(Cell.of(cell).values | {"family": each}) for each in others}
        places = ((file, origin.locate(file.url)) for file in cell.files)
        return cell.replace(
            targets=tuple(each for each in cell.targets if each.family in own),
            files=tuple(file for file, place in places if not (place and place[0] in indexes)),
        )

    return receipt.replace(cells=tuple(map(narrowed, receipt.cells)))


def is_same_release(one: Receipt, other: Receipt) -> bool:
    """Whether two copies of a receipt agree on every cell, target and file."""

    def claims(receipt: Receipt) -> list[object]:
        return [
            (
                Cell.of(cell),
                {(each.family, each.outcome) for each in cell.targets},
                {(each.name, each.sha256, each.kept) for each in cell.files},
            )
            for cell in receipt.cells
        ]

    return claims(one) == claims(other)


def suite_record(suite: Build, cells: Sequence[CellVerdict], terms: Terms) -> SuiteRecord:
    assert suite.run
    return SuiteRecord(
        workflow=suite.file,
        run_id=suite.run.id,
        run_url=suite.run.url,
        run_attempt=suite.run.attempt,
        cells=tuple(cell_record(each, terms).replace(files=()) for each in cells),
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
    """The source's receipt, with the path that its files have taken since."""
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
