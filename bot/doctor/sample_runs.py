"""Makes up the `github` and `inputs` contexts of two runs, to compare their concurrency groups."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bot.doctor.definition import Definition, EventDefinition
from bot.doctor.expressions import Unknown, as_text, evaluate
from bot.policy.patterns import fill

Contexts = dict[str, Any]
RunPair = tuple[Contexts, Contexts]

_EQUAL = ("workflow", "workflow_ref", "repository", "repository_id", "repository_owner", "actor")
_COMPARED_BRANCH = re.compile(r"github\.ref(?:\s*[!=]=\s*'refs/heads/|_name\s*[!=]=\s*')([^']+)'")


def run_pairs(
    definition: Definition, events: Iterable[str], dispatches: Iterable[Mapping[str, str]]
) -> Iterator[RunPair]:
    """Yield the contexts of two near-identical runs for each event and each set of dispatch inputs.

    Two `pull_request` runs are of different pull requests, since a new push may cancel an old run.
    """
    # The default branch is unknown here. Guess the one that the workflow compares `github.ref` to.
    compared = _COMPARED_BRANCH.search("\n".join(definition.texts))
    branch = compared[1] if compared else "main"

    def run(event: str, given: Mapping[str, str], number: int) -> Contexts:
        filled = {name: fill(value, {"id": f"<id {number}>"}) for name, value in given.items()}
        inputs = inputs_of(definition.on.get(event), filled)
        github = _github(event, branch, number)
        github["event"]["inputs"] = {name: as_text(value) for name, value in inputs.items()}
        return {"github": github, "inputs": inputs}

    started: list[tuple[str, Mapping[str, str]]] = [(event, {}) for event in events]
    for event, given in [*started, *(("workflow_dispatch", inputs) for inputs in dispatches)]:
        if event in definition.on:
            yield run(event, given, 1), run(event, given, 2)


def inputs_of(
    trigger: EventDefinition | None, given: Mapping[str, Any], contexts: Contexts | None = None
) -> dict[str, Any]:
    """Build a workflow's `inputs` context from the given values and the declared defaults."""
    inputs = {}
    for name, spec in (trigger or EventDefinition()).inputs.items():
        default = evaluate(spec.default, contexts or {})
        value = given.get(name, Unknown(name) if spec.required and not default else default)
        inputs[name] = as_text(value) not in ("", "false") if spec.type == "boolean" else value
    return inputs


def _github(event: str, branch: str, number: int) -> dict[str, Any]:
    """Build a sample run's `github` context. Omitted fields are empty, as for most real events."""
    own = f"<{number}>"
    payload: dict[str, Any] = {"repository": {"default_branch": branch}}
    github: dict[str, Any] = {name: Unknown(name) for name in _EQUAL}
    github |= {"event_name": event, "event": payload, "run_attempt": "1"}
    github |= {"run_id": f"run {own}", "run_number": f"number {own}"}
    github |= {"ref": f"refs/heads/{branch}", "ref_name": branch, "ref_type": "branch"}
    # Only these events come with a commit of their own.
    github["sha"] = f"sha {own}" if event in ("push", "pull_request", "merge_group") else "sha"
    if event == "pull_request":
        head = {key: f"head {key} {own}" for key in ("ref", "sha", "label")}
        pull = dict.fromkeys(("number", "id", "node_id", "url", "html_url"), own)
        payload |= {"number": own, "pull_request": pull | {"head": head, "base": {"ref": branch}}}
        github |= {"ref": f"refs/pull/{own}/merge", "ref_name": f"{own}/merge"}
        github |= {"head_ref": head["ref"], "base_ref": branch}
    elif event == "merge_group":
        queue = f"gh-readonly-queue/{branch}/{own}"
        github |= {"ref": f"refs/heads/{queue}", "ref_name": queue}
        payload["merge_group"] = {"head_ref": github["ref"], "head_sha": github["sha"]}
    elif event == "push":
        payload |= {"after": github["sha"], "head_commit": {"id": github["sha"]}}
    return github
