"""Workflows, and the rules for dispatching one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import yaml

from bot.sandbox.refusal import Refusal

if TYPE_CHECKING:
    from bot.sandbox.state.actions import FakeRun
    from bot.sandbox.state.repository import FakeRepo

MAX_INPUT_CHARACTERS = 65_535
_INPUT_EXPRESSION = re.compile(r"\$\{\{\s*(?:github\.event\.)?inputs\.([\w-]+)\s*\}\}")


@dataclass(frozen=True)
class FakeInput:
    required: bool = False
    default: str | None = None
    choices: Sequence[str] = ()

    def declaration(self) -> dict[str, object]:
        fields: dict[str, object] = {"type": "string", "required": self.required}
        if self.choices:
            fields |= {"type": "choice", "options": list(self.choices)}
        return fields if self.default is None else fields | {"default": self.default}


Inputs = Mapping[str, FakeInput | Mapping[str, Any]] | Iterable[str]
"""Names, or each name with a FakeInput or its fields."""


class FakeWorkflow:
    def __init__(self, repo: FakeRepo, file: str, inputs: Inputs, run_name: str | None) -> None:
        """`run_name` may hold `${{ inputs.NAME }}`."""
        self.repo = repo
        self.id = repo.github.next_id()
        self.file = self.name = file
        self.path = f".github/workflows/{file}"
        self.run_name = run_name
        self.disabled = False
        specs = inputs if isinstance(inputs, Mapping) else dict.fromkeys(inputs, FakeInput())
        self.inputs = {
            key: spec if isinstance(spec, FakeInput) else FakeInput(**spec)
            for key, spec in specs.items()
        }

    def source(self) -> str:
        inputs = {name: spec.declaration() for name, spec in self.inputs.items()}
        document = {
            "name": self.name,
            "run-name": self.run_name,
            "on": {"workflow_dispatch": {"inputs": inputs}},
            "jobs": {"build": {"runs-on": "ubuntu-latest", "steps": [{"run": "true"}]}},
        }
        return yaml.safe_dump({k: v for k, v in document.items() if v}, sort_keys=False)

    def title(self, inputs: Mapping[str, str]) -> str:
        title = _INPUT_EXPRESSION.sub(lambda match: inputs.get(match[1], ""), self.run_name or "")
        return title.strip() or self.name

    def dispatch(self, ref: str, inputs: Mapping[str, object], actor: str = "octocat") -> FakeRun:
        if self.disabled:
            raise Refusal(422, "Cannot trigger a 'workflow_dispatch' on a disabled workflow")
        commit = self.repo.named(ref)
        if commit is None:
            raise Refusal(422, f"No ref found for: {ref}")
        run = self.repo.start_run(
            self.file,
            event="workflow_dispatch",
            actor=actor,
            branch=re.sub(r"^refs/(heads|tags)/", "", ref),
            sha=commit.sha,
            inputs=self._accept(inputs),
        )
        if self.repo.github.on_run:
            self.repo.github.on_run(run)
        return run

    def _accept(self, inputs: Mapping[str, object]) -> dict[str, str]:
        most = 25 if self.repo.github.run_details == "honoured" else 10
        if len(inputs) > most:
            raise Refusal(422, f"No more than {most} properties are allowed in 'inputs'.")
        if len(json.dumps(inputs, ensure_ascii=False)) > MAX_INPUT_CHARACTERS:
            raise Refusal(422, "inputs are too large.")
        if unexpected := [name for name in inputs if name not in self.inputs]:
            raise Refusal(422, f"Unexpected inputs provided: {json.dumps(unexpected)}")
        values = {}
        for name, spec in self.inputs.items():
            given = inputs.get(name, "")
            if not isinstance(given, str | int | float):
                raise Refusal(422, f"Invalid value for input '{name}'")
            value = (given if isinstance(given, str) else json.dumps(given)) or spec.default or ""
            if spec.required and not value:
                raise Refusal(422, f"Required input '{name}' not provided")
            if value and spec.choices and value not in spec.choices:
                raise Refusal(
                    422,
                    f"Provided value '{value}' for input '{name}' "
                    "not in the list of allowed values",
                )
            values[name] = value
        return values
