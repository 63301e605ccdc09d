"""Deciding which releases are old enough to remove, and which of their files must stay."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.model import Model
from bot.policy.cell import Cell
from bot.retention.dependencies import KeptCell
from bot.wheels.layout import Destination
from bot.wheels.metadata import project_of
from bot.wheels.receipt import CellRecord, Receipt, Removal
from bot.wheels.yanks import Holders


class ReleaseSummary(Model):
    """What retention must know of a promotion, so that a daily pass need not read its receipt."""

    id: str
    repository: str
    channel: str
    run_id: int
    at: datetime
    finished: bool
    """False if the promotion is unfinished, and so has only a draft receipt."""
    targets: tuple[str, ...] = ()
    """A label for each target (one family of one cell) that has not been removed."""
    files: dict[str, str] = {}
    """The Requires-Python of each of the release's remaining files, by store key."""
    cells: tuple[KeptCell, ...] = ()
    """The remaining files with their requirements, by cell. After a removal each file is alone."""
    removal: Removal | None = None

    @property
    def is_gone(self) -> bool:
        """Whether the release is fully removed. Files shared with other releases may remain."""
        return self.removal is not None and self.removal.finished and not self.removal.spared


@dataclass
class NeededFiles:
    """The files that unreleased builds include or require, which retention must keep."""

    names: set[str] = field(default_factory=set)
    """The names of the files that waiting promotions include."""
    cells: set[KeptCell] = field(default_factory=set)
    unreadable: list[set[str]] = field(default_factory=list)
    """The projects of each build whose metadata is unreadable.

    Such a build may need any other project, so the files of all others are kept.
    """

    def covers(self, name: str) -> bool:
        return name in self.names or any(project_of(name) not in own for own in self.unreadable)


@dataclass
class FileFates:
    """The keys of old releases' files, split into those to delete and those to keep for now."""

    deleted: set[str]
    spared: set[str]
    """The files that are required or in a cell's newest release. A later pass checks them again."""


def targets_of(receipt: Receipt, cell: CellRecord) -> list[str]:
    families = [target.family for target in cell.targets] or [""]
    return [f"{receipt.workflow} {sorted(Cell.of(cell).values.items())} {f}" for f in families]


def is_removing(release: Receipt | ReleaseSummary) -> bool:
    return release.removal is not None and not release.removal.finished


def of_channel(
    releases: Sequence[ReleaseSummary], channel: str, inherited: Collection[str]
) -> list[ReleaseSummary]:
    """Select a channel's releases, including the `inherited` ids from its former names.

    A name that was still in use after the channel's first release belongs to another channel.
    """
    own = [release for release in releases if release.channel == channel]
    first = min((release.at for release in own), default=None)
    beside = {release.channel for release in releases if first and release.at >= first}
    return own + [r for r in releases if r.id in inherited and r.channel not in beside]


def newest_targets(
    releases: Iterable[ReleaseSummary], yanked: Collection[str]
) -> dict[str, set[str]]:
    """Map each release's id to the targets for which it is the newest, or the newest unyanked.

    Releases are ordered by run, as on the install page.
    """
    newest: dict[tuple[str, bool], str] = {}
    finished = (release for release in releases if release.finished)
    for summary in sorted(finished, key=lambda release: (release.run_id, release.at, release.id)):
        for target in summary.targets:
            newest[target, False] = summary.id
            if summary.id not in yanked:
                newest[target, True] = summary.id
    found: dict[str, set[str]] = defaultdict(set)
    for (target, _), release in newest.items():
        found[release].add(target)
    return dict(found)


def due_releases(
    releases: Iterable[ReleaseSummary],
    before: datetime,
    newest: Mapping[str, set[str]],
    yanked: Collection[str],
) -> list[ReleaseSummary]:
    """List the old releases that may have files to delete, newest first, so dependents go first."""

    def is_due(old: ReleaseSummary) -> bool:
        if old.is_gone or old.at >= before or not (old.finished or old.id in yanked):
            return False
        return old.removal is not None or not newest.get(old.id, set()).issuperset(old.targets)

    return sorted(filter(is_due, releases), key=lambda r: (r.at, r.id), reverse=True)


def select(
    old: Sequence[Receipt],
    destination: Destination,
    *,
    newest: Mapping[str, set[str]],
    holders: Mapping[str, Holders],
    shared: set[str],
    required: set[str],
    required_by: Callable[[Collection[str]], set[str]],
) -> FileFates:
    """Decide which files of old releases to delete, and which to keep for now.

    `holders` maps each file's key to the promotions that include it. Other releases include the
    `shared` files, and depend on the `required` ones. `required_by` returns the dependencies of any
    given files.
    """
    marked = {key for key, held in holders.items() if held.removed}
    unmarked = holders.keys() - marked
    newest_cells = (cell for r in old for cell in r.cells if is_newest(r, cell, newest))
    current = unmarked & {key for cell in newest_cells for key in keys_of(cell, destination)}
    needed, added = set[str](), current | (required & unmarked)
    while added:
        needed |= added
        added = (required_by(added) & unmarked) - needed
    unused = {key for key in unmarked - needed - shared if holders[key].ours}
    return FileFates(deleted=marked | unused, spared=current | (needed - shared))


def is_newest(receipt: Receipt, cell: CellRecord, newest: Mapping[str, set[str]]) -> bool:
    targets = newest.get(receipt.id, set())
    return not (cell.removed_at or targets.isdisjoint(targets_of(receipt, cell)))


def keys_of(cell: CellRecord, destination: Destination) -> list[str]:
    return [place[1] for file in cell.files if (place := destination.locate(file.url))]


def with_removal(
    receipt: Receipt,
    destination: Destination,
    chosen: FileFates,
    newest: Mapping[str, set[str]],
    begun: Removal,
) -> Receipt:
    """Return the receipt with the cells and files to remove marked. Existing marks stay as is."""

    def key_of(url: str) -> str:
        return (destination.locate(url) or ("", ""))[1]

    def marked(cell: CellRecord) -> CellRecord:
        if is_newest(receipt, cell, newest):
            return cell
        files = tuple(
            file.replace(removed_at=file.removed_at or begun.at)
            if key_of(file.url) in chosen.deleted
            else file
            for file in cell.files
        )
        return cell.replace(files=files, removed_at=cell.removed_at or begun.at)

    cells = tuple(map(marked, receipt.cells))
    spared = tuple(sorted({f.name for f in receipt.files if key_of(f.url) in chosen.spared}))
    if cells != receipt.cells:
        return receipt.replace(cells=cells, removal=begun.replace(spared=spared))
    return receipt.replace(removal=receipt.removal and receipt.removal.replace(spared=spared))
