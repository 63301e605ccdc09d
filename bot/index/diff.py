"""What a page should show, and how a stored page differs from that.

A yank mark that no record mentions stays. A person or another tool set it, and lifting it would
offer a file that they withdrew.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bot.wheels.long_pages import Page
from bot.wheels.pages import SUPERSEDED, Link

Code = Literal["missing_link", "wrong_link", "wrong_yank", "removed_link", "stray_link", "undated"]
_FAULTS: dict[Code, str] = {
    "missing_link": "has no link to {}",
    "wrong_link": "has a wrong link to {}",
    "wrong_yank": "disagrees with the records about the yank mark of {}",
    "removed_link": "links to {}, which was removed",
    "stray_link": "offers {}, which is not on record there",
    "undated": "has no upload time for {}",
}


@dataclass(frozen=True)
class WantedPage:
    """What one page should show, by file name. Other links stay, unless `whole` is set."""

    links: Mapping[str, Link] = field(default_factory=dict)
    marks: Mapping[str, str | None] = field(default_factory=dict)
    """Each file's yank reason, or None after an unyank. Unlisted files keep their yank state."""
    superseded: Mapping[str, bool] = field(default_factory=dict)
    """Whether each competing build is marked as superseded. A yank takes precedence."""
    gone: Collection[str] = ()
    whole: bool = False
    """If set, the page must have exactly `links`, and every other link is removed."""
    optional: bool = False
    """If set, the page is left alone when another tool wrote it."""
    wave: int = 0
    """The page's place in the write order: dependencies first, and the root page last."""

    @property
    def may_withdraw(self) -> bool:
        return self.whole or bool(self.gone) or any(x is not None for x in self.marks.values())

    def corrected(self, name: str, old: Sequence[Link]) -> list[Link]:
        """Return the links that the page should have for a file name, given its `old` links."""
        link = self.links.get(name)
        if name in self.gone or self.whole:
            return [link] if link and name not in self.gone else []
        if link is None:
            return [old_link.with_yank(self._mark(name, old_link)) for old_link in old]
        first = old[0] if old else link
        return [link.dated_as(first).with_yank(self._mark(name, first))]

    def _mark(self, name: str, old: Link) -> str | None:
        if _is_yank(mark := self.marks.get(name, old.yanked)):
            return mark
        return SUPERSEDED if self.superseded.get(name) else None


@dataclass(frozen=True)
class Change:
    """A correction to the links of one file name on an index page."""

    folder: str
    name: str
    code: Code
    links: tuple[Link, ...]

    @property
    def fault(self) -> str:
        return _FAULTS[self.code].format(self.name)

    @property
    def withdraws(self) -> bool:
        return not self.links or (self.code == "wrong_yank" and _is_yank(self.links[0].yanked))


def diff(folder: str, page: Page, wanted: WantedPage) -> list[Change]:
    """List the changes that turn a page into the wanted one, parsing only the links concerned."""
    names = {*wanted.links, *wanted.marks, *wanted.superseded, *wanted.gone}
    found: dict[str, list[Link]] = defaultdict(list)
    for link in page.links() if wanted.whole else page.named(names):
        found[link.name].append(link)
    changes = []
    for name in sorted(names | found.keys()):
        new = wanted.corrected(name, found[name])
        if code := _code(found[name], new, name in wanted.gone):
            changes.append(Change(folder, name, code, tuple(new)))
    return changes


def due_first(changes: Sequence[Change]) -> list[Change]:
    """Select a page's changes for the first pass of an update, which withdraws links.

    If the page also gains a link, only its removals are selected: its yank marks are written with
    the new link. Otherwise all its changes are selected if any is a removal or a yank, so that a
    yank and the superseded marks that it clears take one write.
    """
    if any(change.code == "missing_link" for change in changes):
        return [change for change in changes if not change.links]
    return list(changes) if any(change.withdraws for change in changes) else []


def _code(old: Sequence[Link], new: Sequence[Link], is_gone: bool) -> Code | None:
    if _comparable(old) == _comparable(new):
        return None
    if not new:
        return "removed_link" if is_gone else "stray_link"
    if not old:
        return "missing_link"
    if {link.yanked for link in old} != {link.yanked for link in new}:
        return "wrong_yank"
    lacks_only_time = _comparable(old) == _comparable([link.undated for link in new])
    return "undated" if lacks_only_time else "wrong_link"


def _comparable(links: Sequence[Link]) -> list[tuple[str, dict[str, str]]]:
    """Return links in a form that ignores the order of their attributes when compared."""
    return [(link.href, dict(link.attributes)) for link in links]


def _is_yank(mark: str | None) -> bool:
    return mark not in (None, SUPERSEDED)
