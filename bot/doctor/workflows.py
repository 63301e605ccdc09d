"""Checks a policy against its workflow files, and against the workflows that those files call."""

from collections.abc import Collection, Iterator, Mapping

from bot.doctor.action import action_findings, record_findings
from bot.doctor.concurrency import concurrency_findings
from bot.doctor.definition import (
    Definition,
    parse_definition,
    parse_definitions,
    reached_from,
    repository_of,
    with_called,
)
from bot.doctor.finding import Finding
from bot.doctor.forks import fork_findings
from bot.doctor.gate_job import gate_findings, gate_step
from bot.doctor.inputs import dispatch_findings, run_name_findings
from bot.doctor.matrices import fail_fast_findings
from bot.doctor.release_jobs import release_findings
from bot.doctor.sample_runs import run_pairs
from bot.doctor.uploads import upload_findings
from bot.errors import BadInput
from bot.policy.model import Policy
from bot.policy.patterns import fill
from bot.policy.plan import Selection, plan_runs
from bot.policy.refs import named_refs
from bot.policy.summary import ships_from_its_run

FOLDER = ".github/workflows"
_ANY_REF = "wheelgate/any-ref"


def files_of(policy: Policy) -> list[str]:
    files = [workflow.file for workflow in policy.workflows.values()]
    files += [rule.file for channel in policy.channels.values() for rule in channel.follow_ups]
    return list(dict.fromkeys(files))


def unread_files(
    policy: Policy, texts: Mapping[str, str | None], others: Collection[str] = ()
) -> list[str]:
    """List the workflow files that the checks need and that are not in `texts` yet.

    The checks need each file that the policy names, and each that a channel's workflow calls. A
    file of another repository is listed only if `others` has that repository's lower-case name.
    """
    gated = [policy.workflows[name].file for name in _gated(policy)]
    wanted = [*files_of(policy), *with_called(gated, parse_definitions(texts))]
    readable = (file for file in wanted if repository_of(file).lower() in ("", *others))
    return [file for file in dict.fromkeys(readable) if file not in texts]


def workflow_findings(
    policy: Policy,
    texts: Mapping[str, str | None],
    *,
    enterprise: bool = False,
    scripts: str | None = None,
) -> Iterator[Finding]:
    """Check a policy against its workflow files.

    `texts` maps each file to its content, or to None if it does not exist. `scripts` holds the
    lines in the repository's other files that run the job client, if known.
    """
    for file, text in texts.items():
        if text is None:
            message = f"The policy names it, but {FOLDER} has no such file."
            remedy = "Add it on the default branch, or correct `file` in the policy."
            if file not in files_of(policy):
                message = f"A gated workflow calls it, but {FOLDER} has no such file."
                remedy = "Add it on the default branch, or correct `uses` in the caller."
            yield Finding("error", "workflow_missing", file, message, remedy)
            continue
        try:
            definition = parse_definition(text)
        except BadInput as error:
            remedy = "Correct it. actionlint finds such faults."
            yield Finding("error", "workflow_invalid", file, str(error), remedy)
            continue
        for name, workflow in policy.workflows.items():
            if workflow.file == file:
                yield from _workflow_entry_findings(policy, name, definition, enterprise)
        yield from _follow_up_findings(policy, file, definition, enterprise)
    yield from dict.fromkeys(_gated_job_findings(policy, texts, scripts))


def _gated(policy: Policy) -> list[str]:
    names = (name for channel in policy.channels.values() for name in channel.workflows)
    return list(dict.fromkeys(names))


def _gated_job_findings(
    policy: Policy, texts: Mapping[str, str | None], scripts: str | None
) -> Iterator[Finding]:
    """Check each channel's workflows for cancelled jobs, missing records and ungated uploads."""
    definitions = parse_definitions(texts)
    for name in _gated(policy):
        workflow = policy.workflows[name]
        if workflow.file not in definitions:
            continue
        reached = reached_from(workflow.file, definitions)
        for file, definition in reached.items():
            yield from fail_fast_findings(file, definition)
            yield from action_findings(file, definition)
        channels = policy.channels_of(name).values()
        subject, own = f"{workflow.file} (workflows.{name})", reached[workflow.file]
        has_gate = any(gate_step(job) is not None for job in own.jobs.values())
        gates_itself = has_gate or any(ships_from_its_run(policy, user) for user in channels)
        if gates_itself:
            yield from gate_findings(workflow, own)
        if releasing := [user for user in channels if user.release]:
            yield from release_findings(workflow, releasing, reached)
        if releasing or gates_itself:
            yield from upload_findings(workflow.file, reached)
            if scripts is not None:
                builds = any(not user.takes_from for user in channels)
                yield from record_findings(subject, reached, scripts, builds=builds)
        events = dict.fromkeys(event for user in channels for event in user.observe)
        dispatches = _planned_inputs(policy, name) if workflow.inputs is not None else ()
        pairs = run_pairs(own, events, dispatches)
        yield from concurrency_findings(workflow.file, reached, pairs)


def _follow_up_findings(
    policy: Policy, file: str, definition: Definition, enterprise: bool
) -> Iterator[Finding]:
    for key, channel in policy.channels.items():
        fixed = {k: v for k, v in policy.variables_of(channel).items() if isinstance(v, str)}
        for rule in filter(lambda follow_up: follow_up.file == file, channel.follow_ups):
            subject = f"{file} (follow-up {rule.name} of channels.{key})"
            values = (fixed | {"channel": key, "python": p} for p in rule.python or channel.python)
            dispatches = [{k: fill(v, known) for k, v in rule.inputs.items()} for known in values]
            yield from dispatch_findings(subject, definition, dispatches, enterprise=enterprise)
            yield from run_name_findings(subject, definition, rule.inputs, enterprise=enterprise)


def _workflow_entry_findings(
    policy: Policy, name: str, definition: Definition, enterprise: bool
) -> Iterator[Finding]:
    workflow = policy.workflows[name]
    subject = f"{workflow.file} (workflows.{name})"
    if workflow.inputs is not None:
        dispatches = [workflow.inputs, *_planned_inputs(policy, name)]
        yield from dispatch_findings(subject, definition, dispatches, enterprise=enterprise)
        yield from run_name_findings(subject, definition, workflow.inputs, enterprise=enterprise)
    if workflow.allow_forks:
        yield from fork_findings(subject, definition)
    for key, channel in policy.channels_of(name).items():
        if (events := channel.observe) and not definition.on.keys() & set(events):
            message = f"Channel {key} observes {', '.join(events)}, and none of them starts it."
            remedy = (
                "Add the trigger, or correct `observe`. A called workflow has no run of its own."
            )
            yield Finding("error", "never_observed", subject, message, remedy)


def _planned_inputs(policy: Policy, name: str) -> Iterator[dict[str, str]]:
    """Yield the dispatch inputs of each run of a workflow, with `{ref}` for refs not yet known."""
    workflow = policy.workflows[name]
    for key, channel in policy.channels_of(name).items():
        refs = named_refs(policy, channel)
        for fork in (False, True) if workflow.allow_forks else (False,):
            request = Selection(refs=refs or [_ANY_REF], workflows=[name], fork=fork)
            for run in plan_runs(policy, key, request):
                yield {k: v.replace(_ANY_REF, "{ref}") for k, v in run.inputs.items()}
