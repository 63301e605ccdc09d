"""Regular expressions that match in linear time, using RE2.

Patterns from a policy are matched against untrusted text, on which `re` could backtrack for hours.
In RE2, the classes of digits and spaces match only ASCII.
"""

import re2  # type: ignore[import-untyped]

from bot.files import MIB


class BadExpression(ValueError):
    """RE2 refused an expression. The message is its reason."""


class Expression:
    def __init__(self, source: str) -> None:
        options = re2.Options()
        options.log_errors = False
        options.max_mem = MIB + 1024 * len(source)  # So that none is too large to compile.
        try:
            self._compiled = re2.compile(_encode(source), options)
        except re2.error as error:
            raise BadExpression(error.args[0].decode(errors="replace")) from None

    def matches(self, text: str) -> bool:
        return self._compiled.fullmatch(_encode(text)) is not None

    def groups(self, text: str) -> tuple[str, ...] | None:
        """Return the groups of a full match, or None. An unmatched group is an empty string."""
        found = self._compiled.fullmatch(_encode(text))
        if found is None:
            return None
        return tuple(group.decode(errors="surrogatepass") for group in found.groups(b""))


def escape(text: str) -> str:
    return str(re2.escape(_encode(text)).decode(errors="surrogatepass"))


def _encode(text: str) -> bytes:
    # JSON and file names can hold half a surrogate pair.
    return text.encode(errors="surrogatepass")
