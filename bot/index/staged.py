"""Checking staged files and starting their multipart copies, while their tests still run."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress

from cachetools import LRUCache

from bot.errors import BadInput, WheelgateError
from bot.files import MIB
from bot.index.plan import staged_changed
from bot.store.base import Info, SourceChanged, Store, TargetChanged, Upload, in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Problem
from bot.wheels.layout import Destination
from bot.wheels.manifest import Manifest, StagedFile
from bot.wheels.metadata import Wheel

Checked = tuple[Info, Wheel]
Placed = Mapping[str, tuple[Manifest, StagedFile]]
"""Staged files, by their keys in the release store."""

_KEPT_BYTES, _BYTES_OF_A_WHEEL = 16 * MIB, 4096
_lock = threading.Lock()
_checked: LRUCache[tuple[str, str, str], Checked] = LRUCache(
    _KEPT_BYTES, lambda checked: len(checked[1].metadata) + _BYTES_OF_A_WHEEL
)
"""A cache of staged files that matched their manifests, by folder, name and SHA-256."""


def check_staged(source: Store, manifest: Manifest, file: StagedFile) -> Checked | Problem:
    """Check a staged file against its manifest. A file that passed is reread only if it changed."""
    info = source.stat(file.name)
    if info is None:
        return Problem(
            "staged_missing",
            f"{file.name} is no longer in {source.url}. Run the build and its tests again.",
        )
    if info.size != file.size or not manifest.has_etag(file, info.etag):
        return staged_changed(file.name)
    if (known := _known(manifest, file)) and known[0] == info:
        return known
    try:
        if source.sha256(file.name, info) != file.sha256:
            return staged_changed(file.name)
        checked = info, source.wheel(file.name, info)
    except SourceChanged:
        return staged_changed(file.name)
    except BadInput as error:
        return Problem("bad_wheel", str(error))
    with _lock:
        _checked[manifest.folder_of(file), file.name, file.sha256] = checked
    return checked


def unchecked(manifests: Iterable[Manifest]) -> list[tuple[Manifest, StagedFile]]:
    return [(m, file) for m in manifests for file in m.files if not _known(m, file)]


def check_ahead(manifests: Iterable[Manifest]) -> None:
    """Check staged files early and cache the results. The promotion reports any fault later."""

    def check(manifest: Manifest, file: StagedFile) -> None:
        check_staged(open_store(manifest.folder_of(file)), manifest, file)

    with suppress(WheelgateError):
        in_parallel(lambda pair: check(*pair), unchecked(manifests))


def placed(manifests: Iterable[Manifest], where: Destination) -> Placed:
    return {
        where.key(where.index(manifest.path_values), file.name): (manifest, file)
        for manifest in manifests
        for file in manifest.files
    }


def copy_ahead(store: Store, files: Placed) -> dict[str, Upload | None]:
    """Start multipart copies of the staged files that are valid and not yet released.

    Returns the uncompleted uploads by key, with None where a copy failed or is unsupported.
    """
    made: dict[str, Upload | None] = {}

    def copy(key: str) -> None:
        manifest, file = files[key]
        with suppress(WheelgateError, SourceChanged, TargetChanged):
            checked = check_staged(source := open_store(manifest.folder_of(file)), manifest, file)
            if not isinstance(checked, Problem) and store.stat(key) is None:
                made[key] = None
                made[key] = store.copy_ahead(source, file.name, checked[0], key, file.sha256)

    in_parallel(copy, files)
    return made


def _known(manifest: Manifest, file: StagedFile) -> Checked | None:
    with _lock:
        return _checked.get((manifest.folder_of(file), file.name, file.sha256))
