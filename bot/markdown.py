"""Building GitHub Markdown, with untrusted text escaped so that it adds no markup or mention."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

MAX_BYTES = 65_535
"""GitHub's limit on a check's summary and text, and on a comment."""

_CUT_NOTE = "\n\n*The rest is cut off, to fit GitHub's limit.*"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)]")
# A zero-width space ends a mention, an issue reference and an automatic link.
_TRIGGER = re.compile(r"@|#(?=\d)|\bGH-(?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)


def plain(value: str, limit: int = 600) -> str:
    """Reduce text to one printable line of at most `limit` characters."""
    line = _UNPRINTABLE.sub(" ", value).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def text(value: str, limit: int = 600) -> str:
    """Escape untrusted text as one line that adds no markup, mention or link."""
    return _MARKUP.sub(r"\\\g<0>", _TRIGGER.sub("\\g<0>\u200b", plain(value, limit)))


def code(value: str, limit: int = 600) -> str:
    """Format an inline code span. Unlike `text`, it adds no escapes, so it can be copied."""
    line = plain(value, limit).replace("`", "'").replace("|", "¦")
    return f"`{line}`" if line else ""


def link(label: str, url: str | None) -> str:
    """Format a link, or return just the label if `url` is not http(s). `label` is not escaped."""
    if not url or not url.startswith(("https://", "http://")):
        return label
    return f"[{label}]({quote(url, safe=':/?=&%#+,;@', errors='replace')})"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def section(heading: str, body: str) -> str:
    """Format a heading and its body, or return "" if the body is empty."""
    return body and paragraphs(f"### {heading}", body)


def fit(document: str, limit: int = MAX_BYTES) -> str:
    """Cut a document to `limit` bytes, between lines so that no span or link is left open."""
    data = document.encode()
    if len(data) <= limit:
        return document
    return data[: limit - len(_CUT_NOTE)].rpartition(b"\n")[0].decode() + _CUT_NOTE
