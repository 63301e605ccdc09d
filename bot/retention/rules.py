"""Which releases are old enough to go, and which of their files must stay."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bot.model import Model
from bot.policy.cell import Cell
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import FileName, parse_name, pinned_version
from bot.wheels.receipt import CellRecord, Receipt, Removal
from bot.wheels.yanks import Holders, placed_files

_CAPS = ("==", "===", "~=", "<", "<=")


class ReleaseSummary(Model):
    """What retention must know of a promotion, so that a daily pass need not read its receipt."""

    id: str
    repository: str
    channel: str
    run_id: int
    at: datetime
    finished: bool
    """False for a draft."""
    targets: tuple[str, ...] = ()
    """Each family of each cell that is still released."""
    pins: tuple[str, ...] = ()
    """What its files require of other releases, where a newer version would not do."""
    versions: tuple[str, ...] = ()
    """Those of its files."""
    removal: Removal | None = None

    @property
    def is_gone(self) -> bool:
        """It holds no file any more. Those that it shared are left to their other holders."""
        return self.removal is not None and self.removal.finished and not self.removal.spared


@dataclass
class FileFates:
    """The fate of the files of some old releases. Each is given by its key."""

    deleted: dict[str, str] = field(default_factory=dict)
    """With its index."""
    spared: set[str] = field(default_factory=set)
    """Pinned, or part of a cell's newest release. A later pass looks at these again."""


def targets_of(receipt: Receipt, cell: CellRecord) -> list[str]:
    families = [target.family for target in cell.targets] or [""]
    return [f"{receipt.workflow} {sorted(Cell.of(cell).values.items())} {f}" for f in families]


def summary_of(receipt: Receipt, pins: Iterable[str], *, finished: bool) -> ReleaseSummary:
    live = (cell for cell in receipt.cells if not cell.removed_at)
    return ReleaseSummary(
        **receipt.model_dump(include={"id", "repository", "channel", "run_id", "removal"}),
        at=receipt.promoted_at,
        finished=finished,
        targets=tuple(target for cell in live for target in targets_of(receipt, cell)),
        pins=tuple(sorted(set(pins))),
        versions=tuple(sorted(versions_of(file.name for file in receipt.files))),
    )


def versions_of(keys: Iterable[str]) -> set[str]:
    return {str(name.version) for key in keys if (name := parse_name(name_of(key)))}


def is_removing(release: Receipt | ReleaseSummary) -> bool:
    return release.removal is not None and not release.removal.finished


def newest_targets(
    releases: Iterable[ReleaseSummary], yanked: Collection[str]
) -> dict[str, set[str]]:
    """By id, the targets of which a release is the newest, or the newest that is not yanked.

    The later run is the newer, as on the install page.
    """
    newest: dict[tuple[str, bool], str] = {}
    for each in sorted(releases, key=lambda each: (each.run_id, each.at, each.id)):
        for target in each.targets if each.finished else ():
            newest[target, False] = each.id
            if each.id not in yanked:
                newest[target, True] = each.id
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
    """The old releases that may have files to lose. Later ones pin earlier ones, so they lead."""

    def is_due(each: ReleaseSummary) -> bool:
        if each.is_gone or each.at >= before or not (each.finished or each.id in yanked):
            return False
        return each.removal is not None or not newest.get(each.id, set()).issuperset(each.targets)

    return sorted(filter(is_due, releases), key=lambda each: (each.at, each.id), reverse=True)


def capped(requirements: Iterable[Requirement]) -> set[str]:
    """Those that a newer version may not meet, each without its extras and marker."""
    return {
        f"{canonicalize_name(each.name)}{each.specifier}"
        for each in requirements
        if any(clause.operator in _CAPS for clause in each.specifier)
    }


def meeting(pins: Iterable[str], keys: Iterable[str]) -> dict[str, list[str]]:
    """For each requirement, the files that meet it."""
    by_project: dict[str, list[tuple[str, FileName]]] = defaultdict(list)
    for key in keys:
        if name := parse_name(name_of(key)):
            by_project[name.project].append((key, name))

    def meet(pin: Requirement) -> list[str]:
        files = by_project.get(canonicalize_name(pin.name), ())
        return [key for key, x in files if pin.specifier.contains(x.version, prereleases=True)]

    return {pin: meet(Requirement(pin)) for pin in pins}


def pinned(pins: Iterable[str], keys: Iterable[str]) -> set[str]:
    """Each file that meets an exact pin and, for a range, the highest of each folder and tag."""
    found: set[str] = set()
    for pin, met in meeting(pins, keys).items():
        if not met or pinned_version(Requirement(pin)):
            found.update(met)
            continue
        names = [(key, name) for key in met if (name := parse_name(name_of(key)))]
        ranked = sorted(names, key=lambda pair: (pair[1].version, pair[0]))
        found.update({(key.rpartition("/")[0], x.tags): key for key, x in ranked}.values())
    return found


def select(
    old: Sequence[Receipt],
    destination: Destination,
    *,
    newest: Mapping[str, set[str]],
    pins: Collection[str],
    holders: Mapping[str, Holders],
    gone: Collection[str],
    pins_of: Callable[[Collection[str]], set[str]],
) -> FileFates:
    """Decide on the files of old releases. Every other release that is not `gone` is kept.

    `pins` are those of what is kept, and `pins_of` gives those of some files.
    """
    indexes = {key: at for each in old for key, (at, _) in placed_files(each, destination).items()}
    marked = {key for key in indexes if holders.get(key, Holders()).removed}
    open_keys = indexes.keys() - marked
    current = open_keys & {
        key
        for each in old
        for cell in each.cells
        if is_newest(each, cell, newest)
        for key in keys_of(cell, destination)
    }
    spared, added = set[str](), current | pinned(pins, open_keys)
    while added:
        spared |= added
        added = pinned(pins_of(added), open_keys) - spared
    leaving = {*gone, *(each.id for each in old)}
    chosen = FileFates({key: indexes[key] for key in marked})
    for key in open_keys:
        held = holders.get(key, Holders())
        shared = not leaving.issuperset(held.receipts)
        if key in current or (key in spared and not shared):
            chosen.spared.add(key)
        elif held.ours and not shared:
            chosen.deleted[key] = indexes[key]
    return chosen


def is_newest(receipt: Receipt, cell: CellRecord, newest: Mapping[str, set[str]]) -> bool:
    return not (
        cell.removed_at or newest.get(receipt.id, set()).isdisjoint(targets_of(receipt, cell))
    )


def keys_of(cell: CellRecord, destination: Destination) -> list[str]:
    return [place[1] for file in cell.files if (place := destination.locate(file.url))]


def with_removal(
    receipt: Receipt,
    destination: Destination,
    chosen: FileFates,
    newest: Mapping[str, set[str]],
    begun: Removal,
) -> Receipt:
    """The receipt as it stands before the first link goes. It is unchanged if nothing is new."""

    def key_of(url: str) -> str:
        return (destination.locate(url) or ("", ""))[1]

    def marked(cell: CellRecord) -> CellRecord:
        if is_newest(receipt, cell, newest):
            return cell
        files = tuple(
            each.replace(removed_at=each.removed_at or begun.at)
            if key_of(each.url) in chosen.deleted
            else each
            for each in cell.files
        )
        return cell.replace(files=files, removed_at=cell.removed_at or begun.at)

    cells = tuple(map(marked, receipt.cells))
    spared = tuple(sorted({f.name for f in receipt.files if key_of(f.url) in chosen.spared}))
    if cells != receipt.cells:
        return receipt.replace(cells=cells, removal=begun.replace(spared=spared))
    return receipt.replace(removal=receipt.removal and receipt.removal.replace(spared=spared))
