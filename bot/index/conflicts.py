"""Deciding which bytes ship under each file name. A released name never gets other bytes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bot.index.catalog import first_releases, holders_of
from bot.index.ledger import read_yanks, receipt_key
from bot.index.pages import Pages, key_of
from bot.index.plan import Item, conflict, released_sha256, unchanging, with_sha256
from bot.index.removals import removed_names
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import Contents, Problem
from bot.wheels.layout import Destination
from bot.wheels.long_pages import same_or_preferred
from bot.wheels.metadata import Wheel, sdist_digest
from bot.wheels.pages import SUPERSEDED, Link
from bot.wheels.sdists import is_sdist
from bot.wheels.yanks import Holders, YankLog, hidden_key

_NEW_VERSION = "Give the build a new version."


class NameCheck:
    """Compares staged files with the release store and with each other."""

    def __init__(
        self, destination: Destination, contents: Contents, staged: Sequence[Item]
    ) -> None:
        self._destination, self._contents = destination, contents
        self.store = open_store(destination.home)
        self.problems: list[Problem] = []
        self.waiting: list[str] = []
        self.warnings: list[str] = []
        self._digests: dict[str, str] = {}

        staged = sorted(staged, key=lambda item: item.spare)
        first = {item.key: item for item in reversed(staged)}
        shipping = in_parallel(self._released_or_staged, reversed(first.values()))
        self.items = {item.key: item for item in shipping}
        """The file that will be released under each store key."""
        folders = sorted({item.folder for item in shipping})
        seen = in_parallel(Pages(self.store).read, folders, self.store.pages_at_once)
        self.pages = dict(zip(folders, seen, strict=True))
        self.links = {folder: self._competing_links(folder) for folder in folders}

        yanks = read_yanks(self.store)
        holders = holders_of(self.store, destination, [item.wheel.name for item in shipping])
        self._check_absent(holders, marks := yanks.marks())
        for item in staged:
            self._check_file(item, is_yanked=marks.get(item.key) is not None)
        tested = {(item.key, item.sha256) for item in staged}
        for item in shipping:
            if (item.key, item.sha256) not in tested and self._may_keep(item):
                self._check_kept(item, holders.get(item.key), yanks)

    def _released_or_staged(self, item: Item) -> Item:
        """Return the released file with this item's name if there is one, or else the item."""
        if (info := self.store.stat(item.key)) is None:
            return item
        with unchanging(self.store, item.key):
            sha256 = released_sha256(self.store, item.key, info)
            kept = sha256 != item.sha256 and self._may_keep(item)
            wheel = self.store.wheel(item.key, info) if kept else item.wheel
        return replace(item, wheel=wheel, info=info, sha256=sha256, source=None)

    def _may_keep(self, item: Item) -> bool:
        """Whether a file of the same name but with other bytes may ship in place of this item."""
        return is_sdist(item.wheel.name) or self._contents.keeps(item.wheel.project)

    def _competing_links(self, folder: str) -> list[Link]:
        """Return a page's links to the versions being released, and to any that pip may prefer."""
        versions = {str(x.wheel.version) for x in self.items.values() if x.folder == folder}
        return self.pages[folder].merged.of_versions(*map(same_or_preferred, versions))

    def _check_absent(self, holders: Mapping[str, Holders], yanked: Collection[str]) -> None:
        """Refuse a file name that retention removed, or that a yanked file with other bytes had."""
        removed = removed_names(self._destination, holders)
        for key, item in sorted(self.items.items()):
            name = item.wheel.name
            if (item.index, name) in removed:
                fault = f"{name} was released before, and was removed under release_days."
                self._refuse(f"{fault} A name is never used again. {_NEW_VERSION}")
            elif item.source and key in yanked and self._had_other_bytes(item, holders):
                fault = f"{name} was released with other bytes, and is yanked."
                self._refuse(f"{fault} {_NEW_VERSION} Under keep_released, an unyank also helps.")

    def _had_other_bytes(self, item: Item, holders: Mapping[str, Holders]) -> bool:
        """Whether a yanked file had another hash, by its receipt or else by its hidden copy."""
        held = {item.key: holders.get(item.key, Holders())}
        if released := first_releases(self.store, self._destination, held):
            return released[0].file.sha256 != item.sha256
        hidden = self.store.stat(hidden_key(item.key))
        return bool(hidden and (hidden.checksum or hidden.recorded) not in (None, item.sha256))

    def _check_file(self, staged: Item, *, is_yanked: bool) -> None:
        """Report conflicts of a staged file with the file and links that have the same name."""
        final, name = self.items[staged.key], staged.wheel.name
        holder = "Another cell of this run" if final.source else "The release store"
        listed = [link for link in self.links[final.folder] if link.name == name]
        differs = final.sha256 != staged.sha256
        if differs and is_sdist(name):  # An sdist's bytes include its build time.
            differs = self._sdist_digest(final) != self._sdist_digest(staged)
        if differs and staged.spare:
            self.warnings.append(f"{holder} already has {name} with other contents, which ships.")
        elif differs and self._contents.keeps(staged.wheel.project):
            self.warnings.append(
                f"{holder} already has {name} with other bytes, which keep_released keeps. "
                "This cell did not test them."
            )
        elif differs:
            problem = _built_twice(final.wheel) if final.source else conflict(name, holder)
            self.problems.append(problem)
        elif final.source and any(self._may_differ(link, final) for link in listed):
            self._refuse(
                f"The release index already links to {name} elsewhere, with other or "
                "unknown bytes. Give the build a new version, or check the channel's layout."
            )
        if is_yanked or any(link.yanked not in (None, SUPERSEDED) for link in listed):
            self.warnings.append(
                f"{name} is yanked and stays so: only an exact pin installs it. "
                "Run wheelgate unyank to offer it again."
                if self._destination.pages
                else f"{name} was yanked, and this release offers it again."
            )

    def _check_kept(self, item: Item, held: Holders | None, yanks: YankLog) -> None:
        """Check that a stored file which ships in place of a staged one was really released.

        A file that an unfinished promotion left behind makes this promotion wait, or is refused.
        """
        name = item.wheel.name
        if held is None:
            # An older wheelgate copied its files before it wrote any record of them.
            listed = any(link.name == name for link in self.links[item.folder])
            if listed or (self.store.records_hashes and not item.info.recorded):
                return
        elif not held.ours or any(self.store.stat(receipt_key(id_)) for id_ in held.receipts):
            return
        elif live := sorted(set(held.receipts) - yanks.yanked_receipts()):
            self.waiting.append(f"Promotion {live[0]} is still publishing {name}.")
            return
        self._refuse(
            f"The release store has {name} from a promotion that never finished, or on no page. "
            f"keep_released does not keep such bytes, and a name never gets others. {_NEW_VERSION}"
        )

    def _may_differ(self, link: Link, item: Item) -> bool:
        """Whether an existing link with the item's name may lead to other bytes."""
        if link.sha256:
            return link.sha256 != item.sha256
        if (key := key_of(item.folder, link)) is None:
            return True
        return bool(self.store.stat(key)) and not with_sha256(self.store, key, item.sha256)

    def _sdist_digest(self, item: Item) -> str:
        if item.sha256 not in self._digests:
            with item.open(self.store) as file:
                self._digests[item.sha256] = sdist_digest(item.wheel.name, file)
        return self._digests[item.sha256]

    def _refuse(self, message: str) -> None:
        self.problems.append(Problem("conflict", message))


def _built_twice(wheel: Wheel) -> Problem:
    advice = "Build it in one cell only, or give each value of the axis an index of its own"
    if wheel.tags and all(tag.abi in ("abi3", "none") for tag in wheel.tags):
        advice += ". For further Pythons, name them as test_python in test_matrix"
    return Problem(
        "conflict",
        f"Another cell of this run already has {wheel.name} with other bytes. {advice}. Or add "
        f"{wheel.project} to keep_released in the policy, which ships the first.",
    )
