"""Downloading one promotion's files into a folder: all of them, with hashes checked, or none."""

import hashlib
import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from bot import words
from bot.errors import BadInput, Refused
from bot.index.decisions import DECISIONS, DecisionLog, what_stops
from bot.index.ledger import DRAFTS, YANKS, M, decode, receipt_key
from bot.index.readers import Reader
from bot.markdown import plain
from bot.store.base import in_parallel
from bot.wheels.manifest import check_file_name
from bot.wheels.receipt import Receipt, ReleasedFile
from bot.wheels.yanks import YankLog

PARTIAL = ".wheelgate-partial"
WORKERS = 4

Check = Callable[[Mapping[Path, ReleasedFile]], None]
"""Checks the downloaded files before they enter the folder, and raises Refused to reject them."""


def download(
    reader: Reader,
    receipt_id: str,
    folder: Path,
    check: Check | None = None,
    choose: Callable[[Receipt], Collection[str]] | None = None,
) -> dict[str, ReleasedFile]:
    """Download a release into a folder, and return its files by their paths there.

    A file that is already there is only hashed. `choose` names the files to take, by default all.
    """
    receipt = _released(reader, receipt_id)
    files, partial = _by_path(receipt), folder / PARTIAL
    if choose:
        names = choose(receipt)
        files = {path: file for path, file in files.items() if file.name in names}
    _refuse_withdrawn(reader, receipt)
    try:
        missing = _missing(folder, files)
        in_parallel(lambda path: _save(reader, files[path], partial / path), missing, WORKERS)
        if check:
            check({(partial if p in missing else folder) / p: file for p, file in files.items()})
        _refuse_withdrawn(reader, receipt)  # Gigabytes take a while.
        for path in missing:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (partial / path).replace(folder / path)
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return files


def _record(reader: Reader, key: str, kind: type[M]) -> M | None:
    return None if (data := reader.read(key)) is None else decode(data, kind, reader.url + key)


def _released(reader: Reader, receipt_id: str) -> Receipt:
    receipt = _record(reader, receipt_key(receipt_id), Receipt)
    removed = [cell.removed_at for cell in receipt.cells if cell.removed_at] if receipt else []
    if removed:
        raise Refused(
            f"Files of {receipt_id} were removed on {words.moment(max(removed))}, after the "
            "channel's release_days. Fetch a newer release."
        )
    if receipt and receipt.id == receipt_id and receipt.files:
        return receipt
    if receipt:
        raise Refused(f"The receipt in {reader.url} lists no files of {receipt_id}. Restore it.")
    if reader.read(receipt_key(receipt_id, DRAFTS)) is not None:
        raise Refused(f"Promotion {receipt_id} was begun, and is not released. See its check.")
    raise BadInput(
        f"{reader.url} has no receipt {receipt_id}. Give a whole id, such as 4711-9f3a2c1e, and "
        "the channel's `release` or `release_url` as the policy has it."
    )


def _refuse_withdrawn(reader: Reader, receipt: Receipt) -> None:
    yanks = _record(reader, YANKS, YankLog) or YankLog()
    if yank := yanks.standing(receipt.id):
        raise Refused(
            f"{receipt.id} was yanked by {plain(yank.actor)} on {words.moment(yank.at)}: "
            f"{yank.reason!r}. Fetch another release, or unyank it."
        )
    marks = yanks.marks()
    for file in receipt.files:
        if reasons := [marks[k] for k in _keys(reader, file) if marks.get(k) is not None]:
            raise Refused(
                f"{file.name} of {receipt.id} was yanked with another release: {reasons[0]!r}. "
                "`wheelgate why` names that one."
            )
    if stop := what_stops(_record(reader, DECISIONS, DecisionLog) or DecisionLog(), receipt):
        when = words.moment(stop.at)
        raise Refused(
            f"Run {stop.run_id} was discarded on {when}, so {receipt.id} goes no further."
            if stop.action == "discard"
            else f"Channel {plain(stop.channel)} is on hold since {when}. Fetch {receipt.id} again "
            "after `wheelgate resume`."
        )


def _by_path(receipt: Receipt) -> dict[str, ReleasedFile]:
    """Map local download paths to a receipt's files.

    Files that share a name but differ in bytes go into subfolders named after their indexes.
    """
    by_name: dict[str, dict[str, ReleasedFile]] = defaultdict(dict)
    for file in receipt.files:
        by_name[file.name].setdefault(file.sha256, file)
    found: dict[str, ReleasedFile] = {}
    taken: set[str] = set()  # Some file systems ignore case.
    for name, variants in sorted(by_name.items()):
        folders = [variant.url.split("/")[:-1] for variant in variants.values()]
        shared = len(posixpath.commonprefix(folders))
        for file, folder in zip(variants.values(), folders, strict=True):
            parts = [*folder[shared:], name]
            path = "/".join(parts)
            if not (_is_distribution(file) and all(map(_is_plain, parts))) or path.lower() in taken:
                raise Refused(f"Receipt {receipt.id} has an invalid file, {name!r}. Restore it.")
            found[path] = file
            taken.add(path.lower())
    return found


def _is_distribution(file: ReleasedFile) -> bool:
    """Whether a file has a valid wheel or sdist name, and its URL ends with that name."""
    try:
        return file.url.endswith(f"/{check_file_name(file.name)}")
    except ValueError:
        return False


def _is_plain(name: str) -> bool:
    """Whether a name is safe as a single path component on every operating system."""
    is_reserved = name in (".", "..", PARTIAL)
    return name.isprintable() and not is_reserved and bool(re.fullmatch(r"[^/\\:]+", name))


def _missing(folder: Path, files: Mapping[str, ReleasedFile]) -> list[str]:
    """List the files that a folder lacks. Refuse any other file, since users upload all of it."""
    there = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if not p.is_dir()}
    there = {name: path for name, path in there.items() if not name.startswith(f"{PARTIAL}/")}
    others = sorted(there.keys() - files.keys())
    if others := others or [n for n, path in there.items() if _sha256(path) != files[n].sha256]:
        raise BadInput(
            f"{folder} holds what this promotion did not release: {words.some(others)}. "
            "Give an empty folder."
        )
    return [name for name in files if name not in there]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _keys(reader: Reader, file: ReleasedFile) -> list[str]:
    """List the keys to try for a file, since a mirror may be rooted at any folder of its URL."""
    parts = file.url.partition("://")[2].split("/")
    keys = ["/".join(parts[-n:]) for n in range(1, len(parts)) if all(map(_is_plain, parts[-n:]))]
    return [key for key in keys if reader.url + key == file.url] or keys


def _save(reader: Reader, file: ReleasedFile, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    differing = None
    for key in _keys(reader, file):
        with suppress(FileNotFoundError):
            if _write(reader.chunks(key), path, file.size) == file.sha256:
                return
            differing = key
    if differing:
        raise Refused(
            f"{reader.url}{differing} does not have the SHA-256 of its receipt, {file.sha256}. "
            "Run `wheelgate audit` on the store."
        )
    raise Refused(f"{reader.url} does not offer {file.name}. Run `wheelgate audit` on the store.")


def _write(chunks: Iterator[bytes], path: Path, size: int) -> str | None:
    """Save a stream and return its SHA-256, or None as soon as it is longer than `size`."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            if file.tell() + len(chunk) > size:
                return None
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()
