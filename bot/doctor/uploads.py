"""Finds workflow steps that could upload files to PyPI without the gate's approval."""

import re
from collections.abc import Iterator, Mapping

from bot.doctor.definition import Definition, JobDefinition, reached_from, repository_of
from bot.doctor.finding import Finding, Level
from bot.doctor.gate_job import gate_step
from bot.doctor.release_jobs import AFTER_FAILURE
from bot.policy.model import Policy

_UPLOADS = re.compile(
    r"(?m)^pypa/gh-action-pypi-publish@|^PyO3/maturin-action@(?s:.*)^(upload|publish)$"
    r"|^[^#\n]*\b(twine|maturin|uv|poetry|hatch|flit|pdm) (upload|publish)\b"
)
_REQUIRES_SUCCESS = re.compile(r"success|!\s*failure\(\)")
_TO = re.compile(r"wheelgate gate\b.*?--to[ =][\"']?(?:\./)?([\w.-]*)", re.DOTALL)
_REMEDY = "Upload only what `wheelgate gate` or `wheelgate fetch` wrote, once that has succeeded."


def upload_findings(file: str, reached: Mapping[str, Definition]) -> Iterator[Finding]:
    """Report a release workflow's jobs that can upload to PyPI without passing the gate.

    `reached` holds the definitions of the workflow and of those that it calls.
    """
    definition = reached[file]
    for name, job in definition.jobs.items():
        callees = reached_from(job.calls, reached).items()
        called = [path for path, callee in callees if _uploads_ungated(callee)]
        steps = [0] if called else _upload_steps(job)
        if fault := next(filter(None, (_gate_evasion(definition, name, n) for n in steps)), None):
            # Another repository's workflow may have an input that turns its upload off.
            level: Level = "warning" if called and all(map(repository_of, called)) else "error"
            message = f"Job '{name}' uploads to PyPI {fault}."
            yield Finding(level, "upload_past_gate", file, message, _REMEDY)


def other_upload_findings(policy: Policy, others: Mapping[str, Definition]) -> Iterator[Finding]:
    """Warn of ungated PyPI uploads in workflows that the policy does not name.

    It is only a warning, since they may publish other projects.
    """
    has_pypi = any(channel.pypi for channel in policy.channels.values())
    for file, definition in others.items():
        if has_pypi and _uploads_ungated(definition):
            message = "It uploads to PyPI, and no gate judges it."
            remedy = "If it publishes a project of the policy's `pypi`, delete that step."
            yield Finding("warning", "upload_past_gate", file, message, remedy)


def _uploads_ungated(definition: Definition) -> bool:
    jobs = definition.jobs.items()
    return any(_gate_evasion(definition, name, n) for name, job in jobs for n in _upload_steps(job))


def _gate_evasion(definition: Definition, name: str, number: int) -> str:
    """Say how the upload in step `number` of job `name` evades the gate. Empty if it cannot."""
    job = definition.jobs[name]
    if any("wheelgate fetch" in step.get("run", "") for step in job.steps[: number + 1]):
        return ""
    before = (definition.jobs[key] for key in sorted(definition.needed_by(name)))
    gates = ((other, gate_step(other)) for other in (job, *before))
    gate, at = next(((other, n) for other, n in gates if n is not None), (job, None))
    if at is None or (gate is job and number < at):
        return "without waiting for the gate"
    step = gate.steps[at]
    conditions = [own.get("if", "") for own in job.steps[number : number + 1]]
    if gate is job:
        # pypa's action uploads `dist` unless it is told another folder.
        upload = {"with.packages-dir": "dist"} | job.steps[number]
        handed = _TO.findall(step["run"])
        taken = upload.get("run") or upload.get("with.args") or upload["with.packages-dir"]
    else:
        conditions.append(job.condition)
        uploads = (later for later in gate.steps[at:] if "with.path" in later)
        handed = [later.get("with.name", "artifact") for later in uploads]
        taken = "\n".join([*job.given.values(), *map(_text, job.steps)])
    after_failure = filter(AFTER_FAILURE.search, conditions)
    heedless = (not _REQUIRES_SUCCESS.search(condition) for condition in after_failure)
    if any(heedless) or step.get("continue-on-error", "false") != "false":
        return "even if the gate blocks"
    return "" if any(folder in taken for folder in handed) else "other files than the gate wrote"


def _upload_steps(job: JobDefinition) -> list[int]:
    texts = enumerate(map(_text, job.steps))
    return [n for n, text in texts if _UPLOADS.search(text) and not re.search(r"test\.?pypi", text)]


def _text(step: Mapping[str, str]) -> str:
    return "\n".join(text for key, text in step.items() if key != "name")
