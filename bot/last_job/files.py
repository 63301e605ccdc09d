"""Collecting the files to release from a run's artifacts into an output folder, atomically."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from bot.errors import BadInput, Refused, Unavailable
from bot.index.checks import prepare
from bot.index.plan import Plan
from bot.store.base import Info, in_parallel
from bot.store.directory import DirectoryStore
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from bot.wheels.manifest import PLACEHOLDER, Manifest, StagedFile
from bot.wheels.receipt import Receipt


class Output:
    """The output folder of `wheelgate gate --to`, and the receipt file beside it.

    Placeholders in the path, such as `{family}`, become subfolders.
    """

    def __init__(self, to: Path) -> None:
        fixed = list(takewhile(lambda part: not PLACEHOLDER.search(part), to.parts))
        self.folder, self._within = Path(*fixed).resolve(), "/".join(to.parts[len(fixed) :])
        if self.folder.is_file() or any(self.folder.glob("*")):
            raise BadInput(f"{self.folder} is not an empty folder. Give --to a new one.")
        self.receipt = self.folder.with_name(f"{self.folder.name}.receipt.json")

    def release(
        self, cells: Sequence[Sequence[Manifest]], wheels: Path, contents: Contents, draft: Receipt
    ) -> Receipt:
        """Run a promotion's checks on the cells' files, then fill the output folder atomically."""
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".wheelgate-", dir=self.folder.parent) as scratch:
                found, new = Path(scratch, "found"), Path(scratch, "new")
                new.mkdir()
                destination = Destination(f"{new.as_uri()}/{self._within}", "flat")
                plan = prepare(_collect(cells, wheels, found), destination, contents, _HashedFolder)
                if plan.problems:
                    raise Refused("\n".join(problem.message for problem in plan.problems[:20]))
                if plan.waiting:
                    raise Unavailable("\n".join(plan.waiting[:20]))
                receipt = _lay_out(plan, draft, found, new, split=bool(contents.pypi))
                self._commit(new, receipt)
                return receipt
        except OSError as error:
            raise BadInput(
                f"Cannot use {error.filename or self.folder}: {error.strerror}."
            ) from None

    def _commit(self, new: Path, receipt: Receipt) -> None:
        """Write the receipt, then move `new` into place, so that no file lacks a receipt."""
        try:
            self.receipt.write_text(receipt.model_dump_json(indent=2) + "\n", encoding="utf-8")
            if self.folder.exists():
                self.folder.rmdir()
            new.rename(self.folder)
        except OSError:
            self.receipt.unlink(missing_ok=True)
            raise


class _HashedFolder(DirectoryStore):
    """A scratch folder with one file, as a store. The folder's name gives the file's SHA-256."""

    def stat(self, key: str) -> Info:
        return Info((self.root / key).stat().st_size, self.root.name, checksum=self.root.name)

    def open(self, key: str, info: Info) -> IO[bytes]:
        return (self.root / key).open("rb")


def _collect(
    cells: Sequence[Sequence[Manifest]], wheels: Path, found: Path
) -> list[list[Manifest]]:
    """Find each manifest's files under `wheels` by hash, and link them as `found`/SHA256/NAME.

    Returns the manifests, with their files' locations changed to those folders.
    """
    by_size: dict[int, list[Path]] = defaultdict(list)
    for path in filter(Path.is_file, sorted(wheels.rglob("*"))):
        by_size[path.stat().st_size].append(path)

    def link_by_hash(file: StagedFile) -> str | None:
        target = found / file.sha256 / file.name
        for path in sorted(by_size[file.size], key=lambda path: path.name != file.name):
            _link(path, target)
            with target.open("rb") as content:
                if hashlib.file_digest(content, "sha256").hexdigest() == file.sha256:
                    return None
            target.unlink()
        return (
            f"No file in {wheels} has the bytes of the staged {file.name}. Upload it unchanged "
            "after `wheelgate stage`, and download every artifact into a folder of its own."
        )

    def moved(manifest: Manifest) -> Manifest:
        files = (
            file.replace(location=f"{(found / file.sha256).as_uri()}/", etag=file.sha256)
            for file in manifest.files
        )
        return manifest.replace(location=manifest.build_label, files=tuple(files))

    staged = (file for cell in cells for manifest in cell for file in manifest.files)
    wanted = {(file.sha256, file.name): file for file in staged}
    results = in_parallel(link_by_hash, wanted.values(), os.cpu_count() or 1)
    if missing := list(filter(None, results)):
        raise Refused("\n".join(missing[:20]))
    return [list(map(moved, cell)) for cell in cells]


def _lay_out(plan: Plan, draft: Receipt, found: Path, new: Path, *, split: bool) -> Receipt:
    """Link the planned files into the folder `new`, and return the completed receipt.

    In that receipt, each file's `url` is its path within the folder.
    """
    paths = {}
    for item in plan.items:
        name = item.wheel.name
        path = f"pypi/{name}" if name in plan.for_pypi else "other/" * split + item.key
        paths[plan.destination.home + item.key] = path
        if not (new / path).exists():
            _link(found / item.sha256 / name, new / path)
    cells = (
        cell.with_files(file.replace(url=paths[file.url]) for file in files)
        for cell, files in zip(draft.cells, plan.files, strict=True)
    )
    return draft.replace(cells=tuple(cells), warnings=draft.warnings + plan.warnings)


def _link(source: Path, target: Path) -> None:
    """Hard-link a file to save the runner's disk space, or copy it if linking fails."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copyfile(source, target)
