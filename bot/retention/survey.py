"""Reading what retention must know of a store's promotions. Nothing here writes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from bot.errors import BadInput, Refused, WheelgateError
from bot.index.ledger import DRAFTS, RECEIPTS, Publication, read_receipt, read_yanks, receipt_key
from bot.logs import log
from bot.retention import rules
from bot.retention.dependencies import Candidate, Declared, Index, KeptCell, kept_cell
from bot.retention.rules import NeededFiles, ReleaseSummary
from bot.store.base import Store, in_parallel
from bot.store.urls import open_store
from bot.wheels.layout import Destination, name_of
from bot.wheels.metadata import Wheel, parse_name, project_of
from bot.wheels.yanks import placed_files


def read_or_refuse(store: Store, ids: Iterable[str]) -> list[Publication]:
    """Read these promotions' receipts, or the drafts of unfinished ones.

    An unreadable receipt is an error: its draft does not say which files were removed.
    """

    def read(receipt_id: str) -> Publication:
        for folder in (RECEIPTS, DRAFTS):
            if receipt := read_receipt(store, receipt_key(receipt_id, folder)):
                return Publication(receipt, finished=folder == RECEIPTS)
        raise Refused(f"{store.url}{receipt_key(receipt_id)} is gone. Restore it.")

    return in_parallel(read, ids)


def summarise(destination: Destination, found: Publication) -> ReleaseSummary:
    """Summarise a release for retention, leaving out the files that were already removed."""
    receipt, removal = found.receipt, found.receipt.removal
    placed = placed_files(receipt, destination)
    held = [
        key
        for key, (_, file) in placed.items()
        if not removal or (file.name in removal.spared and not file.removed_at)
    ]
    declared = read_declared(open_store(destination.home), held)
    cells: set[KeptCell] = set()
    for cell in receipt.cells:
        by_index: dict[str, dict[str, Declared]] = defaultdict(dict)
        for key in declared.keys() & rules.keys_of(cell, destination):
            by_index[placed[key][0]][name_of(key)] = declared[key]
        for files in by_index.values():
            whole = kept_cell(files)
            cells.update([(file,) for file in whole] if removal else [whole])
    # With no file here it is of another store, which keeps its records in the same folder.
    live = [cell for cell in receipt.cells if placed and not cell.removed_at]
    return ReleaseSummary(
        **receipt.model_dump(include={"id", "repository", "channel", "run_id", "removal"}),
        at=receipt.promoted_at,
        finished=found.finished,
        targets=tuple(target for cell in live for target in rules.targets_of(receipt, cell)),
        files={key: declared.get(key, Declared()).requires_python for key in held},
        cells=tuple(sorted(cells)),
    )


def files_needed_by(builds: Iterable[Mapping[str, str]], names: set[str]) -> NeededFiles:
    """Read the requirements of staged builds, each given as a map of file names to folders."""
    needed = NeededFiles(names)

    @cache
    def read(folder: str, name: str) -> Declared | None:
        return _declared(open_store(folder), name)

    for build in builds:
        try:
            found = in_parallel(lambda file: read(file[1], file[0]), build.items())
        except WheelgateError as error:
            log.warning("staged build unread, so all that it may need stays", error=str(error))
            needed.unreadable.append(set(map(project_of, build)))
        else:
            files = {name: meta for name, meta in zip(build, found, strict=True) if meta}
            needed.cells.add(kept_cell(files))
    return needed


def read_declared(store: Store, keys: Collection[str]) -> dict[str, Declared]:
    """Read each file's requirements, by key. Files with lost or damaged metadata are left out."""
    found = zip(keys, in_parallel(lambda key: _declared(store, key), keys), strict=True)
    return {key: declared for key, declared in found if declared}


def _declared(store: Store, key: str) -> Declared | None:
    if sidecar := store.read(f"{key}.metadata"):
        fields, _ = parse_email(sidecar.data)
        with suppress(InvalidRequirement):
            if "name" in fields:
                requires = tuple(map(Requirement, fields.get("requires_dist", ())))
                return Declared(fields.get("requires_python", "").strip(), requires)
    wheel = stored_wheel(store, key)
    return Declared(wheel.requires_python or "", wheel.requires) if wheel else None


def stored_wheel(store: Store, key: str) -> Wheel | None:
    """Read a stored file's metadata. None if the file is lost or damaged."""
    with suppress(BadInput):
        if info := store.stat(key):
            return store.wheel(key, info)
    return None


class Resolver:
    """Finds kept cells' dependencies in the indexes whose files may be deleted (`at_stake`)."""

    def __init__(
        self,
        destination: Destination,
        releases: Collection[ReleaseSummary],
        at_stake: Collection[str],
    ) -> None:
        self._destination, self._releases, self._at_stake = destination, releases, at_stake
        self._store = open_store(destination.home)
        self._marks = read_yanks(self._store).marks()
        self._files_of, self._verified = cache(self._list), cache(self._verify)

    def required(self, cells: Collection[KeptCell]) -> set[str]:
        projects = {project_of(name_of(key)) for key in self._at_stake}
        keys = (key for files in self._files.values() for key in files if key.endswith(".whl"))
        platforms = frozenset(tag for key in keys for tag in key[:-4].rpartition("-")[2].split("."))
        found: set[str] = set()
        for name in {self._index_of(key) for key in self._at_stake}:
            index = Index(partial(self._files_of, name), self._verified, platforms)
            found |= index.needed(cells, projects)
        return found

    def required_by(self, keys: Collection[str]) -> set[str]:
        declared = read_declared(self._store, keys).items()
        return self.required({kept_cell({name_of(key): metadata}) for key, metadata in declared})

    @cached_property
    def _files(self) -> dict[str, dict[str, tuple[str, bool]]]:
        """By project and key, each file's Requires-Python and whether a finished release has it."""
        files: dict[str, dict[str, tuple[str, bool]]] = defaultdict(dict)
        for key in self._at_stake:  # A file that two removed releases shared is in no summary.
            files[project_of(name_of(key))][key] = "", False
        for release in sorted(self._releases, key=lambda release: release.finished):
            for key, python in release.files.items():
                files[project_of(name_of(key))][key] = python, release.finished
        return files

    def _index_of(self, key: str) -> str | None:
        place = self._destination.locate(self._destination.home + key)
        return place[0] if place else None

    def _list(self, index: str | None, project: str) -> list[Candidate]:
        found = [
            Candidate(key, name.version, name.tags, python, done and self._marks.get(key) is None)
            for key, (python, done) in self._files.get(project, {}).items()
            if self._index_of(key) == index and (name := parse_name(name_of(key)))
        ]
        return sorted(found, key=lambda file: file.rank, reverse=True)

    def _verify(self, file: Candidate) -> Candidate | None:
        if (wheel := stored_wheel(self._store, file.key)) is None:
            return None
        return file._replace(requires_python=wheel.requires_python or "", requires=wheel.requires)
