"""A policy's job, step and title patterns against the names that workflow files give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from bot.doctor.concurrency import MAX_JOBS, MAX_LEVELS
from bot.doctor.definition import Definition, JobDefinition, repository_of
from bot.doctor.finding import Finding
from bot.doctor.mending import LEVEL, mend, policy_line
from bot.doctor.overlap import EXPRESSION, blanked, job_pieces, overlaps, star_pieces
from bot.doctor.runs import nearest_names
from bot.policy.legs import values_of
from bot.policy.model import Policy, Workflow
from bot.policy.patterns import ANY
from bot.words import some

_OWN_STEPS = ("Set up job", "Initialize containers", "Stop containers", "Complete job")
_ASK_A_RUN = "Try it on a run with `wheelgate verdict`."


@dataclass(frozen=True)
class NamedJob:
    """A job as a run would list it, with `EXPRESSION` for what only the run can tell."""

    name: str
    steps: tuple[str, ...] = ()
    unread: str = ""
    """The called workflow that holds the rest of the name, if that was not read."""


def name_findings(policy: Policy, definitions: Mapping[str, Definition]) -> Iterator[Finding]:
    for name, workflow in policy.workflows.items():
        channels = {k: c for k, c in policy.channels.items() if name in c.workflows}
        if not channels or workflow.file not in definitions:
            continue
        subject = f"{workflow.file} (workflows.{name})"
        for key, channel in channels.items():
            if channel.run_name:
                yield from _of_title(subject, key, channel.run_name, definitions[workflow.file])
        jobs = list(islice(_jobs(workflow.file, definitions, ()), MAX_JOBS + 1))
        if len(jobs) > MAX_JOBS:
            message = f"It has over {MAX_JOBS:,} jobs, so the job and step patterns are unchecked."
            yield Finding("skipped", "job_unchecked", subject, message, _ASK_A_RUN)
            continue
        named = [job for job in jobs if job.name]
        for key in ("build_job", "test_job"):
            yield from _of_pattern(subject, workflow, key, named) if getattr(workflow, key) else ()
        unread = [job.unread for job in jobs if job.unread]
        if named and not (workflow.test_job or unread):
            yield from _of_steps(subject, workflow.test_steps, named)
        if unread:
            message = f"It calls {some(unread)}, whose jobs and their settings are unchecked."
            yield Finding("skipped", "workflow_unread", subject, message, _how_to_read(unread))


def _jobs(
    file: str, definitions: Mapping[str, Definition], callers: tuple[str, ...]
) -> Iterator[NamedJob]:
    for key, job in definitions[file].jobs.items():
        for name in _names(key, job):
            if not job.uses:
                yield NamedJob(name, (*_step_names(job), *_OWN_STEPS))
            elif job.calls in definitions and len(callers) < MAX_LEVELS:
                yield NamedJob("")  # Counts towards the limit, even if the called file has no job.
                for each in _jobs(job.calls, definitions, (*callers, file)):
                    yield NamedJob(each.name and name + LEVEL + each.name, each.steps, each.unread)
            else:
                yield NamedJob(name + LEVEL + EXPRESSION, unread=job.calls or job.uses)


def _names(key: str, job: JobDefinition) -> list[str]:
    """GitHub appends a matrix's values to a name that does not use them."""
    name = blanked(job.name) or key
    if not job.strategy.matrix or (EXPRESSION in name and "matrix" in job.name):
        return [name]
    return [f"{name} ({EXPRESSION})", *([name] if EXPRESSION in name else [])]


def _step_names(job: JobDefinition) -> Iterator[str]:
    for step in job.steps:
        command = step.get("uses") or step.get("run", "").strip().partition("\n")[0]
        name = blanked(step.get("name", "")) or f"Run {blanked(command)}"
        yield from (name, f"Post {name}") if "uses" in step else (name,)


def _of_pattern(
    subject: str, workflow: Workflow, key: str, jobs: Sequence[NamedJob]
) -> Iterator[Finding]:
    pattern: str = getattr(workflow, key)
    legs = values_of(workflow.test_matrix)
    spaced = {"runner", ANY, *(leg for leg, values in legs.items() if " " in "".join(values))}
    pieces = job_pieces(pattern, spaced)
    possible = [job for job in jobs if overlaps(pieces, job.name)]
    sure = [job for job in possible if not job.unread and overlaps(pieces, job.name, surely=True)]
    if not possible:
        names = [job.name for job in jobs]
        remedy = f"Correct or delete {key}. "
        remedy += f"The nearest names: {nearest_names(pattern, names)}."
        if mended := mend(
            pattern,
            (job.name for job in jobs if not job.unread),
            lambda level, name: overlaps(job_pieces(level, spaced), name, surely=True),
            lambda name: name.replace(EXPRESSION, f"{{{ANY}}}"),
        ):
            remedy += f" This would fit: {policy_line(key, mended)}"
        message = f"No job can have a name that fits {key} = '{pattern}'."
        yield Finding("error", "job_unmatched", subject, message, remedy)
        return
    unread = [job.unread for job in possible if job.unread]
    if not sure:
        if unread:
            why, remedy = f"its job may be in {some(unread)}", _how_to_read(unread)
        else:
            names_ = some(f"'{job.name}'" for job in possible)
            why, remedy = f"it fits only if the expressions in {names_} give its text", _ASK_A_RUN
        steps = (
            " So are test_steps." if unread and key == "test_job" and workflow.test_steps else ""
        )
        message = f"{key} is unchecked: {why}.{steps}"
        yield Finding("skipped", "job_unchecked", subject, message, remedy)
    if key == "test_job" and (sure or not unread):
        yield from _of_steps(subject, workflow.test_steps, sure or possible)


def _of_steps(subject: str, patterns: Sequence[str], jobs: Sequence[NamedJob]) -> Iterator[Finding]:
    names = list(dict.fromkeys(step for job in jobs for step in job.steps))
    for pattern in patterns:
        pieces = star_pieces(pattern)
        possible = [name for name in names if overlaps(pieces, name)]
        if not possible:
            message = f"No step of a test job can have a name like '{pattern}'."
            remedy = f"Correct test_steps. The nearest names: {nearest_names(pattern, names)}."
            yield Finding("error", "step_unmatched", subject, message, remedy)
        elif not any(overlaps(pieces, name, surely=True) for name in possible):
            message = (
                f"The step pattern '{pattern}' is unchecked: it fits only if the expressions in "
                f"{some(repr(name) for name in possible)} give its text."
            )
            yield Finding("skipped", "step_unchecked", subject, message, _ASK_A_RUN)


def _of_title(subject: str, channel: str, pattern: str, workflow: Definition) -> Iterator[Finding]:
    title, remedy = (
        blanked(workflow.run_name),
        "Put the input that names the stream in its run-name.",
    )
    if not title:
        message = f"It has no run-name, so the run_name of channel {channel} is unchecked."
        yield Finding("skipped", "run_name_unchecked", subject, message, remedy)
    elif not overlaps(star_pieces(pattern), title):
        message = f"Its run-name '{title}' cannot fit run_name = '{pattern}' of channel {channel}."
        yield Finding("error", "run_name_unmatched", subject, message, "Correct either.")


def _how_to_read(files: Sequence[str]) -> str:
    flags = dict.fromkeys(f"--called {name}=DIR" for name in map(repository_of, files) if name)
    return f"Give a checkout with {' '.join(flags)}." if flags else "Correct the file or the call."
