"""Parsing a user's TOML file into a typed model, with errors that give the key and line."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from bot.errors import BadInput, suggest
from bot.markdown import plain
from bot.model import Model

KeyPath = tuple[str | int, ...]

MAX_ITEMS = 20_000
"""The limit on a file's keys, values, lists and tables together."""
MAX_KEY_PARTS = 16
MAX_WORD = 1000
"""The limit on the length of a number, or of a key without quotes."""
MAX_PROBLEMS = 50

# An open string ends with its line or the file, so that no text is scanned twice.
_WORD = r"""[\w-]++|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?"""
_ITEM = re.compile(
    r"(?P<comment>(?:#[^\n]*+\s*+)++)|[\[{]"
    r'|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    rf"|(?P<dotted>(?:{_WORD})(?:[ \t]*+\.[ \t]*+(?:{_WORD}))*+)"
)
_PART = r"""(?:[\w-]++|"[^"]*+"|'[^']*+')"""
_KEY = rf"{_PART}(?:\s*\.\s*{_PART}){{0,{MAX_KEY_PARTS}}}"
_HEADER = re.compile(rf"\s*\[(\[?)\s*({_KEY})\s*\]")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")
_TYPES = {
    "string_type": "must be text in quotes",
    "tuple_type": "must be a list in square brackets",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "date_type": "must be a date such as 2030-01-31, without quotes",
    "missing": "is required",
}


class Table(Model):
    """The base model for a table in a user's TOML file.

    Unknown keys are errors. Each field's docstring becomes its description in the JSON Schema.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


T = TypeVar("T", bound=Table)


@dataclass(frozen=True)
class LineProblem:
    line: int
    message: str


class DocumentError(BadInput):
    """Holds up to `MAX_PROBLEMS` problems of one file. The error's message shows the first."""

    def __init__(self, name: str, problems: list[LineProblem]) -> None:
        self.found = problems
        self.problems, self.has_more = problems[:MAX_PROBLEMS], len(problems) > MAX_PROBLEMS
        others = f"{'at least ' if self.has_more else ''}{len(problems) - 1}"
        more = f" (and {others} more)" if len(problems) > 1 else ""
        super().__init__(f"{name}:{problems[0].line}: {problems[0].message}{more}")


def parse(model: type[T], text: str, name: str) -> T:
    check_size(text, name)
    return validated(model, read_toml(text, name), text, name)


def check_size(text: str, name: str) -> None:
    """Refuse TOML text that is too large or complex for tomllib to parse quickly.

    For example, tomllib takes quadratic time in the number of parts of a dotted key.
    """
    items = 0
    for found in _ITEM.finditer(text):
        parts = re.findall(_WORD, found["dotted"] or "")
        items += 0 if found["comment"] else len(parts) or 1
        if len(parts) > MAX_KEY_PARTS:
            message = f"a dotted key has more than the limit of {MAX_KEY_PARTS} parts."
        elif any(len(part) > MAX_WORD and part[0] not in "\"'" for part in parts):
            message = f"a number or key is longer than the limit of {MAX_WORD:,} characters."
        elif items > MAX_ITEMS:
            message = f"here the file passes the limit of {MAX_ITEMS:,} keys and values."
        else:
            continue
        line = text.count("\n", 0, found.start()) + 1
        raise DocumentError(name, [LineProblem(line, f"{message} Shorten it.")])


def read_toml(text: str, name: str) -> dict[str, Any]:
    if not text.strip():
        raise DocumentError(name, [LineProblem(1, "the file is empty.")])
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise DocumentError(name, [_syntax_problem(text, error)]) from None
    except RecursionError:
        raise DocumentError(name, [LineProblem(1, "values are nested too deeply.")]) from None


def validated(model: type[T], values: Mapping[str, Any], text: str, name: str) -> T:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelt key is the cause of the missing one, so it comes first.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise _located(text, name, (_explain(model, fault) for fault in faults)) from None


def refuse(text: str, name: str, faults: Iterable[tuple[KeyPath, str]]) -> None:
    """Raise DocumentError if there are any faults, reading at most `MAX_PROBLEMS` + 1 of them."""
    if found := list(islice(faults, MAX_PROBLEMS + 1)):
        raise _located(text, name, found)


def _located(text: str, name: str, faults: Iterable[tuple[KeyPath, str]]) -> DocumentError:
    """Build a DocumentError from faults and their keys, looking up each key's line."""
    lines: dict[KeyPath, int] = {}
    for key, number in _key_lines(text):
        lines.setdefault(key, number)
    problems = []
    for place, message in islice(faults, MAX_PROBLEMS + 1):
        known = (place[:length] for length in range(len(place), 0, -1))
        line = next((lines[key] for key in known if key in lines), 1)
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:255]}" for p in place)
        sentence = f"{path[1:]}: {message}" if place else message
        problems.append(LineProblem(line, plain(sentence.replace("\n", "\\n"), 2000)))
    return DocumentError(name, problems)


def _syntax_problem(text: str, error: ValueError) -> LineProblem:
    found = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    lines = text.split("\n")
    line = int(found[1]) if found else len(lines)
    message = f"not valid TOML: {plain(str(error))}."
    if lines[line - 1].startswith("```"):
        message += " Delete the Markdown fence around it."
    elif re.search("[\u2018\u2019\u201c\u201d]", lines[line - 1]):
        message += " Replace the curly quotes with straight ones."
    elif re.search("[\u00a0\u200b]", lines[line - 1]):
        message += " The line holds a no-break or zero-width space; retype it."
    return LineProblem(line, message)


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> tuple[KeyPath, str]:
    # pydantic names a dictionary's key, and a union's member, in square brackets.
    place = tuple(part for part in fault["loc"] if not str(part).startswith("["))
    if fault["type"] == "extra_forbidden":
        return place, f"unknown key. {suggest(str(place[-1]), _keys_at(model, place[:-1]))}"
    if fault["type"] == "literal_error" and "'" in fault["ctx"]["expected"]:
        choices, given = re.findall("'([^']*)'", fault["ctx"]["expected"]), str(fault["input"])
        return place, f"unknown value '{given}'. {suggest(given, choices)}"
    if fault["type"] == "literal_error" and isinstance(fault["input"], str):
        return place, f"must be {fault['ctx']['expected']}, without quotes."
    if fault["type"] in ("too_short", "string_too_short") and not fault["input"]:
        return place, "may not be empty."
    if fault["type"] == "tuple_type" and isinstance(fault["input"], dict):
        header = ".".join(map(str, place))
        return place, f"must be a list. For a list of tables, write [[{header}]]."
    message = _TYPES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return place, message if message.endswith((".", "?")) else f"{message}."


def _keys_at(model: type[BaseModel], place: KeyPath) -> list[str]:
    """List the keys that are valid in the TOML table at the key path `place`."""
    names_a_key = False
    for part in place:
        if names_a_key or isinstance(part, int):
            names_a_key = False
            continue
        annotation = model.model_fields[part].annotation
        names_a_key = getattr(annotation, "__origin__", None) is dict
        model = next(_models_in(annotation))
    return [field.alias or key for key, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _key_lines(text: str) -> Iterator[tuple[KeyPath, int]]:
    """Yield the line number of each key and table, since tomllib reports no positions."""
    table: KeyPath = ()
    entries: dict[KeyPath, int] = {}
    for number, line in enumerate(_without_long_strings(text).split("\n"), 1):
        if header := _HEADER.match(line):
            table = _split(header[2])
            if header[1]:
                entries[table] = entries.get(table, -1) + 1
                table = (*table, entries[table])
            yield from ((table[:length], number) for length in range(1, len(table) + 1))
        elif assignment := _ASSIGNMENT.match(line):
            key = (*table, *_split(assignment[1]))
            yield from ((key[:length], number) for length in range(1, len(key) + 1))


def _without_long_strings(text: str) -> str:
    """Empty the multi-line strings, whose contents may look like keys. Line numbers are kept."""
    return _ITEM.sub(
        lambda found: "\n" * found[0].count("\n") if found[0][:3] in ('"""', "'''") else found[0],
        text,
    )


def _split(key: str) -> KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key))
