"""Finds the slash commands in a comment. Only those at the top of the comment are run.

A reply sent by email may end with the original message, unquoted and under a heading in any
language. So a command that follows other text may have been written by somebody else.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.files import fold
from handlers.commands.call import PREFIX

# Of inline Markdown, parse only code spans and HTML, so `_` and `*` reach a command as typed.
_MARKDOWN = MarkdownIt("commonmark").disable(
    ["emphasis", "link", "image", "entity", "escape", "lheading"]
)
_START = re.compile(rf"\s*{PREFIX}(?:[\s:,]+|$)", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b-\u200d\u2060\ufeff]")


def command_lines(comment: str) -> tuple[list[str], list[str]]:
    """Return two lists: the commands at the top of a comment, and those below other text.

    The `/wheelgate` prefix is removed from each.
    """
    lines = re.split(r"\r\n?|\n", comment)
    opening = takewhile(lambda line: not line.strip() or _START.match(line), map(_clean, lines))
    top = len(list(opening))
    return list(_commands(lines[:top])), list(_commands(lines[top:]))


def _commands(lines: list[str]) -> Iterator[str]:
    """Yield the rest of each line that starts with `/wheelgate`, outside code and block quotes."""
    quoted = 0
    for token in _MARKDOWN.parse("\n".join(lines)):
        if token.type in ("blockquote_open", "blockquote_close"):
            quoted += token.nesting
        elif token.type == "inline" and token.map and not quoted:
            for number, parts in enumerate(_lines(token)):
                # A heading's or a list item's first line starts with its marker.
                bare = number > 0 or _START.match(_clean(lines[token.map[0]]))
                if bare and parts and parts[0].type == "text":
                    line = _clean("".join(p.content for p in parts if p.type != "html_inline"))
                    if start := _START.match(line):
                        yield line[start.end() :].strip()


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
