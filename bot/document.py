"""A user's TOML file as a typed value, or errors that name their place."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from bot.errors import BadInput, suggest
from bot.model import Model

Place = tuple[str | int, ...]

_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY = rf"{_PART}(?:\s*\.\s*{_PART})*"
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
    "missing": "is required",
}


class Table(Model):
    """A table of a user's file. An unknown key is a mistake, and docstrings reach the schema."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


T = TypeVar("T", bound=Table)


@dataclass(frozen=True)
class LineProblem:
    line: int
    message: str


class DocumentError(BadInput):
    """Every problem of one file. The message holds the first."""

    def __init__(self, name: str, problems: list[LineProblem]) -> None:
        self.problems = problems
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        super().__init__(f"{name}:{problems[0].line}: {problems[0].message}{more}")


def parse(model: type[T], text: str, name: str) -> T:
    if not text.strip():
        raise DocumentError(name, [LineProblem(1, "the file is empty.")])
    try:
        return model.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise DocumentError(name, [_syntax_problem(text, error)]) from None
    except RecursionError:
        raise DocumentError(name, [LineProblem(1, "values are nested too deeply.")]) from None
    except ValidationError as error:
        # A misspelt key is the cause of the missing one, so it comes first.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise located(text, name, (_explain(model, fault) for fault in faults)) from None


def located(text: str, name: str, faults: Iterable[tuple[Place, str]]) -> DocumentError:
    """The error for faults that are known by their keys."""
    lines = dict(reversed(list(_key_lines(text))))
    problems = []
    for place, message in faults:
        known = (place[:length] for length in range(len(place), 0, -1))
        line = next((lines[key] for key in known if key in lines), 1)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        sentence = f"{path[1:]}: {message}" if place else message
        problems.append(LineProblem(line, sentence.replace("\n", "\\n")))
    return DocumentError(name, problems)


def _syntax_problem(text: str, error: tomllib.TOMLDecodeError) -> LineProblem:
    found = re.search(r"at line (\d+)", str(error))
    lines = text.split("\n")
    line = int(found[1]) if found else len(lines)
    message = f"not valid TOML: {error}."
    if lines[line - 1].startswith("```"):
        message += " Delete the Markdown fence around it."
    elif re.search("[\u2018\u2019\u201c\u201d]", lines[line - 1]):
        message += " Replace the curly quotes with straight ones."
    elif re.search("[\u00a0\u200b]", lines[line - 1]):
        message += " The line holds a no-break or zero-width space; retype it."
    return LineProblem(line, message)


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> tuple[Place, str]:
    # pydantic names a dictionary's key, and a union's member, in square brackets.
    place = tuple(part for part in fault["loc"] if not str(part).startswith("["))
    if fault["type"] == "extra_forbidden":
        return place, f"unknown key. {suggest(str(place[-1]), _keys_at(model, place[:-1]))}"
    if fault["type"] == "literal_error" and "'" in fault["ctx"]["expected"]:
        choices, given = re.findall("'([^']*)'", fault["ctx"]["expected"]), str(fault["input"])
        return place, f"unknown value '{given}'. {suggest(given, choices)}"
    message = _TYPES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return place, message if message.endswith((".", "?")) else f"{message}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    """The valid keys of the table at a place."""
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


def _key_lines(text: str) -> Iterator[tuple[Place, int]]:
    """Each line on which a key, or a table that holds it, stands. tomllib keeps none."""
    table: Place = ()
    entries: dict[Place, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            table = _split(header[2])
            if header[1]:
                entries[table] = entries.get(table, -1) + 1
                table = (*table, entries[table])
            yield from ((table[:length], number) for length in range(1, len(table) + 1))
        elif assignment := _ASSIGNMENT.match(line):
            key = (*table, *_split(assignment[1]))
            yield from ((key[:length], number) for length in range(1, len(key) + 1))


def _split(key: str) -> Place:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key))
