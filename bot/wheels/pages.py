"""Parsing and rendering PEP 503 index pages, with yanks and `.metadata` file attributes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from html import escape
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin

from packaging.version import Version

from bot import words
from bot.wheels.metadata import Wheel, parse_name

GENERATOR = '<meta name="generator" content="wheelgate">'
SUPERSEDED = "Superseded by a newer build, whose version sorts lower."
"""The yank reason for a good file that installers would otherwise prefer to a newer build."""
_UPLOAD_TIME = "data-upload-time"


@dataclass(frozen=True)
class Link:
    """A link on an index page, with all its attributes, so a rewrite keeps other tools' links."""

    href: str
    attributes: tuple[tuple[str, str], ...] = ()

    @property
    def path(self) -> str:
        """The link's URL without its query and fragment, percent-decoded."""
        return unquote(self.href.partition("#")[0].partition("?")[0])

    @property
    def name(self) -> str:
        """The file's name or, on an index's root page, the project's."""
        return self.path.removesuffix("index.html").rstrip("/").rpartition("/")[2]

    @property
    def version(self) -> Version | None:
        parsed = parse_name(self.name)
        return parsed.version if parsed else None

    @property
    def sha256(self) -> str | None:
        return self.href.partition("#sha256=")[2].lower() or None

    @property
    def requires_python(self) -> str | None:
        return dict(self.attributes).get("data-requires-python")

    @property
    def sidecar_sha256(self) -> str | None:
        return dict(self.attributes).get("data-core-metadata", "").partition("sha256=")[2] or None

    @property
    def has_sidecar(self) -> bool:
        return any(
            name in ("data-core-metadata", "data-dist-info-metadata") and value != "false"
            for name, value in self.attributes
        )

    @property
    def yanked(self) -> str | None:
        """The yank reason, which may be empty, or None if the file is not yanked."""
        return dict(self.attributes).get("data-yanked")

    @property
    def upload_time(self) -> str | None:
        """When the file was released. `uv --exclude-newer` skips files without an upload time."""
        return dict(self.attributes).get(_UPLOAD_TIME)

    @property
    def undated(self) -> "Link":
        return self._with(_UPLOAD_TIME, None)

    def with_yank(self, reason: str | None) -> "Link":
        return self._with("data-yanked", reason)

    def dated(self, at: datetime) -> "Link":
        """Return the link with this upload time, unless it already has one."""
        return self if self.upload_time else self._with(_UPLOAD_TIME, words.stamp(at))

    def dated_as(self, old: "Link") -> "Link":
        """Return a copy of the link with the upload time of `old`, if `old` has one."""
        return self._with(_UPLOAD_TIME, old.upload_time or self.upload_time)

    def _with(self, name: str, value: str | None) -> "Link":
        others = tuple(pair for pair in self.attributes if pair[0] != name)
        return replace(self, attributes=others if value is None else (*others, (name, value)))


def wheel_link(href: str, sha256: str, wheel: Wheel) -> Link:
    sidecar = f"sha256={wheel.metadata_sha256}"
    names = ("data-core-metadata", "data-dist-info-metadata") if wheel.has_sidecar else ()
    attributes = [(name, sidecar) for name in names]
    if wheel.requires_python:
        attributes.insert(0, ("data-requires-python", wheel.requires_python))
    return Link(f"{href}#sha256={sha256}", tuple(attributes))


class _Anchors(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        href = attributes.pop("href", "")
        if not href or tag not in ("a", "base"):
            return
        try:
            href = urljoin(self.base, href)
        except ValueError:
            return  # No client could follow it either.
        if tag == "base":
            self.base = href
        else:
            self.links.append(Link(href, tuple(attributes.items())))


def parse_page(html: str, url: str = "") -> list[Link]:
    """Parse a page's links, in order. If the page's URL is given, they are made absolute."""
    parser = _Anchors(url)
    parser.feed(html)
    parser.close()
    return parser.links


def render_page(title: str, links: Iterable[Link]) -> str:
    return render_anchors(title, (render_anchor(link).encode() for link in links)).decode()


def render_anchor(link: Link) -> str:
    pairs = (("href", link.href), *link.attributes)
    attributes = " ".join(f'{escape(name)}="{escape(value)}"' for name, value in pairs)
    return f"<a {attributes}>{escape(link.name)}</a>"


def render_anchors(title: str, anchors: Iterable[bytes]) -> bytes:
    head = (
        "<!DOCTYPE html>\n"
        '<html><head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">\n'
        f"{GENERATOR}<title>{escape(title)}</title></head><body>\n"
    )
    first, *rest = [*anchors, b"</body></html>\n"]
    return b"<br>\n".join([head.encode() + first, *rest])
