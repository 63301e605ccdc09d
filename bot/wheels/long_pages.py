"""Fast access to index pages with thousands of links, by parsing only the links asked for.

A regular expression splits a page at anchors of the usual form, and extracts each one's version.
All real parsing is left to `parse_page`: one anchor at a time, or the whole page if it is unusual.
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
"""Matches HTML without any tag, such as `<base>`, that changes how later links are parsed."""

_KEPT_FILTERS = 32
_CHUNK = 64 * 1024
"""The approximate size of the chunks in which a page is scanned, since a match holds the GIL."""
_scanning = threading.Lock()
"""Allows one thread at a time to scan pages. More would be no faster, and delay the event loop."""


class VersionFilter(dict[bytes, bool]):
    """A predicate on versions, cached because the pages of an index repeat the same versions.

    `filter[text]` is True if an anchor with that version text is wanted, or must be parsed to tell.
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
    """Build a filter for this version, and higher ones that differ only in their local part."""
    own = Version(version)
    return VersionFilter(lambda other: other == own or (other > own and other.public == own.public))


@dataclass(frozen=True)
class Page:
    """An index page whose links are parsed only on demand."""

    anchors: Sequence[bytes | Link] = ()
    """The anchors in order, each as a parsed link or as raw HTML that is written back unchanged."""
    versions: Sequence[bytes] = ()
    """Each anchor's version, as written in its HTML. Empty for an anchor that is a `Link`."""
    url: str = ""

    @classmethod
    def parse(cls, data: bytes, url: str = "") -> Self:
        """Read a page of HTML. If its URL is given, the links are made absolute."""
        parts = _split(data)
        gaps, anchors, versions = parts[::3], parts[1::3], parts[2::3]
        distinct = {gap: gap.decode() for gap in set(gaps)}
        if not all(map(_PLAIN_MARKUP.fullmatch, distinct.values())):
            return cls.of(parse_page(data.decode(errors="replace"), url))
        with_links = (gap for gap, text in distinct.items() if "<a" in text.lower())
        others = {gap: parse_page(distinct[gap], url) for gap in with_links}
        if not others:
            return cls(anchors, versions, url)
        mixed: list[tuple[bytes | Link, bytes]] = []
        for number, gap in enumerate(gaps):
            mixed += [(link, b"") for link in others.get(gap, ())]
            mixed += zip(anchors[number : number + 1], versions[number : number + 1], strict=True)
        return cls([anchor for anchor, _ in mixed], [version for _, version in mixed], url)

    @classmethod
    def of(cls, links: Iterable[Link]) -> Self:
        links = list(links)
        return cls(links, [b""] * len(links))

    def links(self) -> list[Link]:
        return [link for anchor in self.anchors for link in self._parsed(anchor)]

    def html(self) -> list[bytes]:
        """Return the HTML of each anchor."""
        return [
            anchor if isinstance(anchor, bytes) else render_anchor(anchor).encode()
            for anchor in self.anchors
        ]

    def names(self) -> list[str]:
        """List the file name of each anchor. The page must have been parsed without a URL."""
        with _scanning:
            return list(map(_file_name, self.anchors))

    def of_versions(self, *filters: VersionFilter) -> list[Link]:
        """Return the links to files whose version passes at least one of the filters."""
        found = (link for at in self._places(filters) for link in self._parsed(self.anchors[at]))
        return [
            link
            for link in found
            if (version := link.version) and any(test.wanted(version) for test in filters)
        ]

    def candidates(self, requirement: Requirement) -> list[Link]:
        """The links to files of a version that the requirement admits."""
        return self.of_versions(_admitted_by(str(requirement.specifier)))

    def named(self, names: Collection[str]) -> list[Link]:
        return [link for _, link in self._named(names)]

    def followed_by(self, links: Sequence[Link]) -> Self:
        versions = [*self.versions, *[b""] * len(links)]
        return replace(self, anchors=[*self.anchors, *links], versions=versions)

    def replaced(self, new: Mapping[str, Sequence[Link]]) -> Self:
        """Return a copy with the given links for each file name. New names are appended."""
        anchors, versions, left = list(self.anchors), list(self.versions), dict(new)
        for at, links in reversed([(at, left.pop(link.name, ())) for at, link in self._named(new)]):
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
        """Return the positions of the anchors whose version passes a filter or is not yet known."""
        found = (compress(count(), map(test.__getitem__, self.versions)) for test in filters)
        return sorted({at for places in found for at in places})

    def _parsed(self, kept: bytes | Link) -> list[Link]:
        return [kept] if isinstance(kept, Link) else parse_page(kept.decode(), self.url)


def _file_name(anchor: bytes | Link) -> str:
    return anchor.name if isinstance(anchor, Link) else Link(anchor.split(b'"', 2)[1].decode()).name


def _split(data: bytes) -> list[bytes]:
    """Split a page into a flat list of text, anchor, version, text and so on.

    The page is scanned in chunks. An anchor that spans two chunks is left in the text.
    """
    if not data.isascii():
        data = data.decode(errors="replace").encode()
    parts, start = [b""], 0
    with _scanning:
        while start < len(data):
            end = data.find(b"\n", start + _CHUNK) + 1 or len(data)
            first, *rest = _ANCHOR.split(data[start:end])
            parts[-1] += first
            parts += rest
            start = end
    return parts


@lru_cache(maxsize=16_384)
def _unquoted(raw: bytes) -> str:
    """Percent-decode an anchor's version. Returns "" if unusual escapes call for a full parse."""
    text = raw.decode()
    return "" if _RARE_ESCAPE.search(text) else unquote(text)


@lru_cache(maxsize=16_384)
def _version(text: bytes) -> Version | None:
    try:
        return Version(_unquoted(text))
    except ValueError:
        return None
