"""Finding the manifests' files among a run's artifacts. A folder gets all of them, or none."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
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
    """The folder of `--to`, and the receipt beside it. Placeholders make folders within it."""

    def __init__(self, to: Path) -> None:
        fixed = next((n for n, x in enumerate(to.parts) if PLACEHOLDER.search(x)), len(to.parts))
        self.folder, self._within = Path(*to.parts[:fixed]).resolve(), "/".join(to.parts[fixed:])
        if self.folder.is_file() or any(self.folder.glob("*")):
            raise BadInput(f"{self.folder} is not an empty folder. Give --to a new one.")
        self.receipt = self.folder.with_name(f"{self.folder.name}.receipt.json")

    def release(
        self, cells: Sequence[Sequence[Manifest]], wheels: Path, contents: Contents, draft: Receipt
    ) -> Receipt:
        """Check the cells' files as a promotion would, and put them into place in one step."""
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".wheelgate-", dir=self.folder.parent) as scratch:
                found, new = Path(scratch, "found"), Path(scratch, "new")
                new.mkdir()
                destination = Destination(f"{new.as_uri()}/{self._within}", "flat")
                plan = prepare(_collect(cells, wheels, found), destination, contents, _Found)
                if plan.problems:
                    raise Refused("\n".join(each.message for each in plan.problems[:20]))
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
        """The receipt comes first, so that no file is ever without one."""
        try:
            self.receipt.write_text(receipt.model_dump_json(indent=2) + "\n", encoding="utf-8")
            if self.folder.exists():
                self.folder.rmdir()
            new.rename(self.folder)
        except OSError:
            self.receipt.unlink(missing_ok=True)
            raise


class _Found(DirectoryStore):
    """A private folder that is named by the SHA-256 of its file, which so is hashed only once."""

    def stat(self, key: str) -> Info:
        return Info((self.root / key).stat().st_size, self.root.name, checksum=self.root.name)

    def open(self, key: str, info: Info) -> IO[bytes]:
        return (self.root / key).open("rb")


def _collect(
    cells: Sequence[Sequence[Manifest]], wheels: Path, found: Path
) -> list[list[Manifest]]:
    """Put each file at `found`/SHA256/NAME, and return manifests that point there."""
    by_size: dict[int, list[Path]] = defaultdict(list)
    for path in filter(Path.is_file, sorted(wheels.rglob("*"))):
        by_size[path.stat().st_size].append(path)

    def take(file: StagedFile) -> str | None:
        target = found / file.sha256 / file.name
        for path in sorted(by_size[file.size], key=lambda each: each.name != file.name):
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

    wanted = {(x.sha256, x.name): x for cell in cells for each in cell for x in each.files}
    if missing := list(filter(None, in_parallel(take, wanted.values(), os.cpu_count() or 1))):
        raise Refused("\n".join(missing[:20]))
    return [list(map(moved, cell)) for cell in cells]


def _lay_out(plan: Plan, draft: Receipt, found: Path, new: Path, *, split: bool) -> Receipt:
    """Fill the folder `new`, and return the receipt. A file's `url` is its path in the folder."""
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
    """Link a file, or else copy it. A runner may have no room for a second copy of the wheels."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copyfile(source, target)
