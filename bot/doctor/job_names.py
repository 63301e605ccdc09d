"""Checks of a policy's `test_steps` and `run_name` against the names in workflow files."""

from collections.abc import Iterator, Mapping, Sequence

from bot.doctor.definition import Definition, JobDefinition, jobs_in, reached_from, repository_of
from bot.doctor.finding import Finding
from bot.doctor.overlap import blanked, overlaps
from bot.doctor.runs import nearest_names
from bot.policy.model import Policy
from bot.stars import matches_any
from bot.words import some

_OWN_STEPS = ("Set up job", "Initialize containers", "Stop containers", "Complete job")
_ASK_A_RUN = "Try it on a run with `wheelgate verdict`."


def name_findings(policy: Policy, definitions: Mapping[str, Definition]) -> Iterator[Finding]:
    for name, workflow in policy.workflows.items():
        channels = policy.channels_of(name)
        if not channels or workflow.file not in definitions:
            continue
        subject, own = f"{workflow.file} (workflows.{name})", definitions[workflow.file]
        for key, channel in channels.items():
            if channel.run_name:
                yield from _title_findings(subject, key, channel.run_name, own)
        jobs = jobs_in(reached_from(workflow.file, definitions))
        callers = (job for job in jobs if job.uses and job.calls not in definitions)
        if unread := [job.calls or job.uses for job in callers]:
            message = f"It calls {some(unread)}, whose jobs and their settings are unchecked."
            yield Finding("skipped", "workflow_unread", subject, message, _how_to_read(unread))
        else:
            yield from _step_findings(subject, workflow.test_steps, jobs)


def _step_names(job: JobDefinition) -> Iterator[str]:
    for step in job.steps:
        command = step.get("uses") or step.get("run", "").strip().partition("\n")[0]
        name = blanked(step.get("name", "")) or f"Run {blanked(command)}"
        yield from (name, f"Post {name}") if "uses" in step else (name,)


def _step_findings(
    subject: str, patterns: Sequence[str], jobs: Sequence[JobDefinition]
) -> Iterator[Finding]:
    names = [*(step for job in jobs for step in _step_names(job)), *_OWN_STEPS]
    for pattern in patterns:
        possible = [name for name in names if overlaps(pattern, name)]
        if not possible:
            message = f"No step can have a name like '{pattern}'."
            remedy = f"Correct test_steps. The nearest names: {nearest_names(pattern, names)}."
            yield Finding("error", "step_unmatched", subject, message, remedy)
        elif not any(matches_any([pattern], name) for name in possible):
            message = (
                f"The step pattern '{pattern}' is unchecked: it fits only if the expressions in "
                f"{some(repr(name) for name in possible)} give its text."
            )
            yield Finding("skipped", "step_unchecked", subject, message, _ASK_A_RUN)


def _title_findings(
    subject: str, channel: str, pattern: str, workflow: Definition
) -> Iterator[Finding]:
    title = blanked(workflow.run_name)
    if not title:
        remedy = "Put the input that names the stream in its run-name."
        message = f"It has no run-name, so the run_name of channel {channel} is unchecked."
        yield Finding("skipped", "run_name_unchecked", subject, message, remedy)
    elif not overlaps(pattern, title):
        message = f"Its run-name '{title}' cannot fit run_name = '{pattern}' of channel {channel}."
        yield Finding("error", "run_name_unmatched", subject, message, "Correct either.")


def _how_to_read(files: Sequence[str]) -> str:
    flags = dict.fromkeys(f"--called {name}=DIR" for name in map(repository_of, files) if name)
    return f"Give a checkout with {' '.join(flags)}." if flags else "Correct the file or the call."
