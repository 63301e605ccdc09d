"""Parses the parts of a GitHub Actions workflow file that `wheelgate doctor` checks."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, ValidationError, field_validator

from bot.errors import BadInput, first_problem
from bot.model import Model

Permissions = str | dict[str, str] | None

REPOSITORY = re.compile(r"\w[\w.-]{0,99}/[\w.-]{1,100}", re.ASCII)
_CALL = re.compile(
    rf"(?:\.|({REPOSITORY.pattern}))/\.github/workflows/([^/\\\x00]{{1,200}}\.ya?ml)(?(1)@.*)"
)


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


class Concurrency(Model):
    group: str = ""
    cancel_in_progress: str = Field(default="", alias="cancel-in-progress")
    queue: str = ""


ConcurrencyOrName = Annotated[
    Concurrency,
    BeforeValidator(lambda value: {"group": value} if isinstance(value, str) else value),
]


class Strategy(Model):
    matrix: Any = None
    fail_fast: str = Field(default="", alias="fail-fast")
    max_parallel: str = Field(default="", alias="max-parallel")


def _as_strategy(value: Any) -> Any:
    """If `strategy` is one `${{ }}` expression, use it for both `matrix` and `fail-fast`."""
    return {"matrix": value, "fail-fast": value} if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _text_or_empty(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _only_texts(value: Any) -> dict[str, str]:
    return {key: text for key, text in _table(value).items() if isinstance(text, str)}


def _as_steps(value: Any) -> list[dict[str, str]]:
    """Turn each workflow step into a flat dict of strings, with its inputs under `with.NAME`."""
    return [
        _only_texts(step | {f"with.{k}": v for k, v in _table(step.get("with")).items()})
        for step in map(_table, value if isinstance(value, list) else [])
    ]


class JobDefinition(Model):
    name: Annotated[str, BeforeValidator(_text_or_empty)] = ""
    condition: str = Field(default="", alias="if")
    permissions: Permissions = None
    secrets: Any = None
    environment: Any = None
    needs: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    strategy: Annotated[Strategy, BeforeValidator(_as_strategy)] = Field(default_factory=Strategy)
    concurrency: ConcurrencyOrName = Field(default_factory=Concurrency)
    uses: str = ""
    given: Annotated[dict[str, str], BeforeValidator(_only_texts)] = Field(default={}, alias="with")
    steps: Annotated[tuple[dict[str, str], ...], BeforeValidator(_as_steps)] = ()

    @property
    def calls(self) -> str:
        """The workflow that this job calls: FILE, OWNER/NAME/FILE in another repository, or ""."""
        found = _CALL.fullmatch(self.uses.strip())
        return "/".join(filter(None, found.groups())) if found else ""


class Definition(Model):
    """A parsed GitHub Actions workflow file."""

    on: dict[str, EventDefinition]
    jobs: dict[str, JobDefinition]
    run_name: str = Field(default="", alias="run-name")
    permissions: Permissions = None
    concurrency: ConcurrencyOrName = Field(default_factory=Concurrency)
    texts: tuple[str, ...] = ()
    """Every string value in the file. Comments are left out."""

    @field_validator("on", mode="before")
    @classmethod
    def _as_table(cls, on: Any) -> Any:
        """Normalise a workflow's `on` (string, list or mapping) to a dict of events and inputs."""
        if not isinstance(on, dict):
            return {str(event): {} for event in (on if isinstance(on, list) else [on])}
        declared = {event: _table(_table(on[event]).get("inputs")) for event in on}
        return {
            event: {"inputs": {name: _table(spec) for name, spec in inputs.items()}}
            for event, inputs in declared.items()
        }

    def permissions_of(self, job: JobDefinition) -> Permissions:
        return self.permissions if job.permissions is None else job.permissions

    def needed_by(self, job: str) -> frozenset[str]:
        """The jobs that a job waits for, directly or through others."""
        found: set[str] = set()
        waiting = list(self.jobs[job].needs)
        while waiting:
            if (name := waiting.pop()) in self.jobs and name not in found:
                found.add(name)
                waiting += self.jobs[name].needs
        return frozenset(found)


def repository_of(file: str) -> str:
    """Return the OWNER/NAME of a called workflow's file, or "" if it is in this repository."""
    return file.rpartition("/")[0]


def with_called(files: list[str], definitions: Mapping[str, Definition]) -> list[str]:
    """Return the workflow files in `files`, plus those that they call, at any depth."""
    found = list(files)
    for file in found:
        if file in definitions:
            calls = dict.fromkeys(job.calls for job in definitions[file].jobs.values())
            found += [called for called in calls if called and called not in found]
    return found


def reached_from(file: str, definitions: Mapping[str, Definition]) -> dict[str, Definition]:
    """Return the definitions of a workflow and of all that it calls, directly or indirectly."""
    files = with_called([file], definitions)
    return {name: definitions[name] for name in files if name in definitions}


def jobs_in(definitions: Mapping[str, Definition]) -> list[JobDefinition]:
    return [job for definition in definitions.values() for job in definition.jobs.values()]


def parse_definitions(texts: Mapping[str, str | None]) -> dict[str, Definition]:
    """Parse workflow files, skipping invalid ones.

    A `./` call in another repository's file is resolved to that repository.
    """
    definitions = {}
    for file, text in texts.items():
        with suppress(BadInput):
            definition, home = parse_definition(text or ""), repository_of(file)
            moved = {
                key: job.replace(uses=f"{home}{job.uses.strip()[1:]}@")
                for key, job in definition.jobs.items()
                if home and job.calls and not repository_of(job.calls)
            }
            definitions[file] = definition.replace(jobs=definition.jobs | moved)
    return definitions


@lru_cache(maxsize=128)
def parse_definition(text: str) -> Definition:
    try:
        # BaseLoader keeps scalars as strings, so `on` does not become True, nor 3.10 a float.
        document = _table(yaml.load(text, yaml.BaseLoader))
        return Definition.model_validate(document | {"texts": tuple(_texts(document, set()))})
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"It is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    except ValidationError as error:
        raise BadInput(f"It is not a workflow: {first_problem(error)}.") from None


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _texts(node: Any, seen: set[int]) -> Iterator[str]:
    """Yield every string value in a YAML tree. A node that aliases repeat is visited only once."""
    if isinstance(node, str):
        yield node
    elif id(node) not in seen:
        seen.add(id(node))
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child, seen)
