"""The parts of a workflow's YAML that bear on a policy."""

from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import Field, ValidationError, field_validator

from bot.errors import BadInput, first_problem
from bot.model import Model

Permissions = str | dict[str, str] | None


class Input(Model):
    required: bool = False
    default: str = ""
    type: str = "string"
    options: tuple[str, ...] = ()

    @property
    def choices(self) -> tuple[str, ...]:
        return {"choice": self.options, "boolean": ("true", "false")}.get(self.type, ())


class EventDefinition(Model):
    inputs: dict[str, Input] = {}


class JobDefinition(Model):
    permissions: Permissions = None
    secrets: Any = None
    environment: Any = None


class Definition(Model):
    on: dict[str, EventDefinition]
    jobs: dict[str, JobDefinition]
    run_name: str = Field(default="", alias="run-name")
    permissions: Permissions = None
    texts: tuple[str, ...] = ()
    """Every value in the file, so without its comments."""

    @field_validator("on", mode="before")
    @classmethod
    def _as_table(cls, on: Any) -> Any:
        """`on` is one event, a list of them, or a table. Only a dispatch's inputs matter here."""
        if not isinstance(on, dict):
            return {str(event): {} for event in (on if isinstance(on, list) else [on])}
        dispatch = _table(on.get("workflow_dispatch"))
        inputs = {name: _table(spec) for name, spec in _table(dispatch.get("inputs")).items()}
        return {event: {"inputs": inputs if event == "workflow_dispatch" else {}} for event in on}


def parse_definition(text: str) -> Definition:
    try:
        # This loader builds only text, lists and tables: `on` stays a word, and 3.10 a version.
        document = _table(yaml.load(text, yaml.BaseLoader))
        return Definition.model_validate(document | {"texts": tuple(_texts(document, set()))})
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"It is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    except ValidationError as error:
        raise BadInput(f"It is not a workflow: {first_problem(error)}.") from None


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _texts(node: Any, seen: set[int]) -> Iterator[str]:
    """Every string in a YAML tree. An anchored node is visited once, whatever its aliases."""
    if isinstance(node, str):
        yield node
    elif id(node) not in seen:
        seen.add(id(node))
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child, seen)
