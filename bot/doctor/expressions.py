"""A partial evaluator of GitHub's `${{ }}` expressions, enough to compare two jobs' values."""

import re
from collections.abc import Callable, Mapping
from typing import Any

EXPRESSION_PATTERN = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d+(?:\.\d+)?|[\w-]+|[=!<>]=|&&|\|\||\S")
_LITERALS = {"true": True, "false": False, "null": None}

# The operators, from the loosest to the tightest.
_OPERATORS: tuple[dict[str, Callable[[Any, Any], Any]], ...] = (
    {"||": lambda a, b: a or b},
    {"&&": lambda a, b: a and b},
    {"==": lambda a, b: _folded(a) == _folded(b), "!=": lambda a, b: _folded(a) != _folded(b)},
)
_TESTS: dict[str, Callable[[str, str], bool]] = {
    "contains": str.__contains__,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


class Unknown(str):
    """A placeholder string for a value of a `${{ }}` expression that is only known at run time."""


def evaluate(template: str, contexts: Mapping[str, Any]) -> Any:
    """Evaluate the `${{ }}` expressions in a string. A lone expression keeps its value's type."""
    pieces = EXPRESSION_PATTERN.split(template.strip())
    values = [_value(source, contexts) for source in pieces[1::2]]
    if pieces[::2] == ["", ""]:
        return values[0]
    pieces[1::2] = map(as_text, values)
    return "".join(pieces)


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        # One level is enough to tell matrix rows apart, and YAML aliases can make a tree huge.
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return str([(k, id(v) if isinstance(v, dict | list) else v) for k, v in items])
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _folded(value: Any) -> str:
    return as_text(value).lower()


def _value(source: str, contexts: Mapping[str, Any]) -> Any:
    """Evaluate one expression. If it cannot be parsed, return its source as an `Unknown`."""
    reader = _ExpressionReader(source, contexts)
    try:
        value = reader.expression()
    except (IndexError, ValueError, RecursionError):
        return Unknown(source)
    return Unknown(source) if reader.tokens else value


class _ExpressionReader:
    def __init__(self, source: str, contexts: Mapping[str, Any]) -> None:
        self.tokens: list[str] = _TOKEN.findall(source)[::-1]
        self._contexts = contexts

    def expression(self, level: int = 0) -> Any:
        if level == len(_OPERATORS):
            return self._operand()
        value = self.expression(level + 1)
        while self.tokens and self.tokens[-1] in _OPERATORS[level]:
            value = _OPERATORS[level][self.tokens.pop()](value, self.expression(level + 1))
        return value

    def _operand(self) -> Any:
        if self._skip("!"):
            return not self._operand()
        value = self._first()
        while True:
            if self._skip("."):
                value = _member(value, self.tokens.pop())
            elif self._skip("["):
                value = _member(value, as_text(self._until("]")[0]))
            else:
                return value

    def _first(self) -> Any:
        token = self.tokens.pop()
        name = token.lower()
        if token == "(":
            return self._until(")")[0]
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if self._skip("("):
            return _function(name, self._until(")"))
        if name in _LITERALS:
            return _LITERALS[name]
        return self._contexts.get(name, Unknown(name)) if name.isidentifier() else token

    def _until(self, closing: str) -> list[Any]:
        """Parse comma-separated values up to a closing bracket."""
        values = []
        while not self._skip(closing):
            values.append(self.expression())
            self._skip(",")
        return values

    def _skip(self, token: str) -> bool:
        if found := self.tokens[-1:] == [token]:
            self.tokens.pop()
        return found


def _member(value: Any, key: str) -> Any:
    if key == "*":
        return value
    if isinstance(value, Unknown):
        return Unknown(f"{value}.{key.lower()}")
    if isinstance(value, list):
        return value[int(key)]
    items = value.items() if isinstance(value, dict) else ()
    return next((item for name, item in items if name.lower() == key.lower()), None)


def _function(name: str, arguments: list[Any]) -> Any:
    texts = list(map(as_text, arguments))
    if name in _TESTS:
        whole, part = texts
        return _TESTS[name](whole.lower(), part.lower())
    if name == "format":
        return re.sub(r"\{(\d+)\}", lambda found: texts[int(found[1]) + 1], texts[0])
    return Unknown(f"{name}({', '.join(texts)})")
