"""A page of thousands of links, of which only those that are asked for are parsed.

A regular expression cuts a page at the anchors of the usual form, and notes the version of each.
Links are read by `parse_page` alone: one anchor at a time, or the whole page if it is unusual.
"""

import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import compress, count
from typing import Self
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bot.wheels.pages import Link, parse_page, render_anchor, render_anchors

_ANCHOR = re.compile(
    rb"""(<a\ href="(?:[a-zA-Z0-9_.%+:~-]*+/){0,20}?
    [a-zA-Z0-9_.]++-([a-zA-Z0-9_.!+%]+)(?:-[a-zA-Z0-9_.-]*+(?<=\.whl)|\.tar\.gz)(?:\#[^"]*+)?"
    (?:\ data-[a-z-]++="[^"]*+")*+>[^<]*+</a>)""",
    re.ASCII | re.VERBOSE,
)
_RARE_ESCAPE = re.compile(r"%(?!2[1Bb])")
_PLAIN_MARKUP = re.compile(
    r"""(?:[^<]++ | <!DOCTYPE\ html> | <!--[\w\ :.]*+--> | <title>[^<]*+</title> | </\w++>
    | <(?:html|head|meta|link|body|h[1-6]|hr|br|p|div|ul|li|pre|a)
    (?:[\ \n]++[a-z][\w:-]*+(?:="[^"]*+"|='[^']*+')?)*+\ *+/?>)*+""",
    re.ASCII | re.VERBOSE | re.IGNORECASE,
)
"""Whole tags, none of which changes how the rest of the page is read, as `<base>` would."""

_KEPT_FILTERS = 32
_AT_ONCE = 64 * 1024
"""A match holds the GIL, so a page is split in pieces of about this length."""
_scanning = threading.Lock()
"""Threads gain nothing by scanning side by side, and a server's event loop waits behind each."""


class VersionFilter(dict[bytes, bool]):
    """A test of versions that keeps its answers, since the pages of an index share versions.

    By a version's text in an anchor, it is True if that anchor must be parsed.
    """

    def __init__(self, wanted: Callable[[Version], bool]) -> None:
        self.wanted = wanted

    def __missing__(self, text: bytes) -> bool:
        self[text] = answer = (version := _version(text)) is None or self.wanted(version)
        return answer


@lru_cache(maxsize=_KEPT_FILTERS)
def _admitted_by(specifier: str) -> VersionFilter:
    return VersionFilter(partial(SpecifierSet(specifier).contains, prereleases=True))


@lru_cache(maxsize=_KEPT_FILTERS)
def same_or_preferred(version: str) -> VersionFilter:
    """This version, and those that pip would prefer to it for their local part alone."""
    own = Version(version)
    return VersionFilter(lambda each: each == own or (each > own and each.public == own.public))


@dataclass(frozen=True)
class Page:
    anchors: Sequence[bytes | Link] = ()
    """In order, each as a link or as its HTML, which is written back without decoding."""
    versions: Sequence[bytes] = ()
    """For each anchor, the version as its HTML spells it. Empty for a link."""
    url: str = ""

    @classmethod
    def parse(cls, data: bytes, url: str = "") -> Self:
        """Given the page's URL, its links are made absolute."""
        parts = _split(data)
        gaps, anchors, versions = parts[::3], parts[1::3], parts[2::3]
        distinct = {gap: gap.decode() for gap in set(gaps)}
        if not all(map(_PLAIN_MARKUP.fullmatch, distinct.values())):
            return cls.of(parse_page(data.decode(errors="replace"), url))
        others = {gap: parse_page(x, url) for gap, x in distinct.items() if "<a" in x.lower()}
        if not others:
            return cls(anchors, versions, url)
        mixed: list[tuple[bytes | Link, bytes]] = []
        for number, gap in enumerate(gaps):
            mixed += [(link, b"") for link in others.get(gap, ())]
            mixed += zip(anchors[number : number + 1], versions[number : number + 1], strict=True)
        return cls([each for each, _ in mixed], [version for _, version in mixed], url)

    @classmethod
    def of(cls, links: Iterable[Link]) -> Self:
        links = list(links)
        return cls(links, [b""] * len(links))

    def links(self) -> list[Link]:
        return [link for anchor in self.anchors for link in self._parsed(anchor)]

    def html(self) -> list[bytes]:
        """Each anchor, as it is written."""
        return [x if isinstance(x, bytes) else render_anchor(x).encode() for x in self.anchors]

    def names(self) -> list[str]:
        """The name of each anchor's link. It is for a page without a URL."""
        with _scanning:
            return [
                x.name if isinstance(x, Link) else Link(x.split(b'"', 2)[1].decode()).name
                for x in self.anchors
            ]

    def of_versions(self, *filters: VersionFilter) -> list[Link]:
        """The links to files whose version passes one of the filters."""
        found = (x for at in self._places(filters) for x in self._parsed(self.anchors[at]))
        return [x for x in found if (v := x.version) and any(each.wanted(v) for each in filters)]

    def candidates(self, requirement: Requirement) -> list[Link]:
        """The links to files of a version that the requirement admits."""
        return self.of_versions(_admitted_by(str(requirement.specifier)))

    def named(self, names: Collection[str]) -> list[Link]:
        return [link for _, link in self._named(names)]

    def followed_by(self, links: Sequence[Link]) -> Self:
        versions = [*self.versions, *[b""] * len(links)]
        return replace(self, anchors=[*self.anchors, *links], versions=versions)

    def replaced(self, new: Mapping[str, Sequence[Link]]) -> Self:
        """The page with each name's links in place of its first anchor, or else at the end."""
        anchors, versions, left = list(self.anchors), list(self.versions), dict(new)
        for at, links in reversed([(at, left.pop(x.name, ())) for at, x in self._named(new)]):
            anchors[at : at + 1], versions[at : at + 1] = links, [b""] * len(links)
        page = replace(self, anchors=anchors, versions=versions)
        return page.followed_by([link for links in left.values() for link in links])

    def render(self, title: str) -> bytes:
        return render_anchors(title, self.html())

    def _named(self, names: Collection[str]) -> list[tuple[int, Link]]:
        parts = {"", *(part for name in names for part in name.removesuffix(".tar.gz").split("-"))}
        places = compress(count(), map(parts.__contains__, map(_unquoted, self.versions)))
        found = ((at, link) for at in places for link in self._parsed(self.anchors[at]))
        return [(at, link) for at, link in found if link.name in names]

    def _places(self, filters: Iterable[VersionFilter]) -> list[int]:
        """Where the anchors are whose version is wanted, or cannot be told without parsing."""
        found = (compress(count(), map(each.__getitem__, self.versions)) for each in filters)
        return sorted({at for places in found for at in places})

    def _parsed(self, kept: bytes | Link) -> list[Link]:
        return [kept] if isinstance(kept, Link) else parse_page(kept.decode(), self.url)


def _split(data: bytes) -> list[bytes]:
    """Text, anchor, version, text and so on. An anchor that a cut divides stays in the text."""
    if not data.isascii():
        data = data.decode(errors="replace").encode()
    parts, start = [b""], 0
    with _scanning:
        while start < len(data):
            end = data.find(b"\n", start + _AT_ONCE) + 1 or len(data)
            first, *rest = _ANCHOR.split(data[start:end])
            parts[-1] += first
            parts += rest
            start = end
    return parts


@lru_cache(maxsize=16_384)
def _unquoted(spelt: bytes) -> str:
    """A version as its file's name spells it. Empty if only parsing the anchor can tell."""
    text = spelt.decode()
    return "" if _RARE_ESCAPE.search(text) else unquote(text)


@lru_cache(maxsize=16_384)
def _version(text: bytes) -> Version | None:
    try:
        return Version(_unquoted(text))
    except ValueError:
        return None
