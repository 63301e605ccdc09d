"""Finding the commands in a comment: only lines that GitHub shows as the author's own text."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.files import fold
from handlers.commands.call import PREFIX

# What is left of inline Markdown is code spans and HTML, so `_` and `*` reach a command as typed.
_MARKDOWN = MarkdownIt("commonmark").disable(
    ["emphasis", "link", "image", "entity", "escape", "lheading"]
)
_START = re.compile(rf"\s*{PREFIX}(?:[\s:,]+|$)", re.IGNORECASE)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b-\u200d\u2060\ufeff]")


def command_lines(comment: str) -> list[str]:
    """What follows the prefix on each line that starts with it."""
    source = re.sub(r"\r\n?", "\n", comment)
    raw, found, quoted = source.split("\n"), [], 0
    for token in _MARKDOWN.parse(source):
        if token.type in ("blockquote_open", "blockquote_close"):
            quoted = max(quoted + token.nesting, 0)
        elif token.type == "html_block":
            quoted = _after(token, quoted)
        elif token.type == "inline" and token.map:
            for number, parts in enumerate(_lines(token)):
                # A heading's or a list item's first line starts with its marker.
                bare = number > 0 or _START.match(_clean(raw[token.map[0]]))
                if bare and not quoted and parts and parts[0].type == "text":
                    line = _clean("".join(p.content for p in parts if p.type != "html_inline"))
                    if start := _START.match(line):
                        found.append(line[start.end() :].strip())
                for part in parts:
                    quoted = _after(part, quoted) if part.type == "html_inline" else quoted
    return found


def _after(html: Token, depth: int) -> int:
    for closing in _QUOTING_TAG.findall(html.content):
        depth = max(depth + (-1 if closing else 1), 0)
    return depth


def _lines(inline: Token) -> Iterator[list[Token]]:
    line: list[Token] = []
    for child in inline.children or ():
        if child.type in ("softbreak", "hardbreak"):
            yield line
            line = []
        elif child.type != "text" or child.content:
            line.append(child)
    yield line


def _clean(text: str) -> str:
    return fold(_INVISIBLE.sub("", text))
