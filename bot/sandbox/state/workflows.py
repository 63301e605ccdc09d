"""Workflows, and the rules for dispatching one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import yaml

from bot.sandbox.refusal import Refusal

if TYPE_CHECKING:
    from bot.sandbox.state.actions import FakeRun
    from bot.sandbox.state.repository import FakeRepo

MAX_INPUT_CHARACTERS = 65_535
_INPUT_EXPRESSION = re.compile(r"\$\{\{\s*(?:github\.event\.)?inputs\.([\w-]+)\s*\}\}")


Inputs = Mapping[str, Mapping[str, bool]] | Iterable[str]
"""A workflow's input names, each optionally with `{"required": True}`."""


class FakeWorkflow:
    def __init__(self, repo: FakeRepo, file: str, inputs: Inputs, run_name: str | None) -> None:
        """Create a workflow. `run_name` is its runs' title, and may use `${{ inputs.NAME }}`."""
        self.repo = repo
        self.id = repo.github.next_id()
        self.file = self.name = file
        self.path = f".github/workflows/{file}"
        self.run_name = run_name
        self.disabled = False
        self.inputs = {
            name: {"type": "string", **(inputs[name] if isinstance(inputs, Mapping) else {})}
            for name in inputs
        }

    def source(self) -> str:
        document = {
            "name": self.name,
            "run-name": self.run_name,
            "on": {"workflow_dispatch": {"inputs": self.inputs}},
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
        for name, spec in self.inputs.items():
            if not isinstance(inputs.get(name, ""), str):
                raise Refusal(422, f"Invalid value for input '{name}'")
            if spec.get("required") and not inputs.get(name):
                raise Refusal(422, f"Required input '{name}' not provided")
        return {name: str(inputs.get(name, "")) for name in self.inputs}
