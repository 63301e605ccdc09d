"""Checks that GitHub would accept a policy's dispatches, and that their runs can be identified."""

import re
from collections.abc import Iterator, Mapping, Sequence

from bot.doctor.definition import Definition, Input
from bot.doctor.finding import Finding
from bot.errors import suggest
from bot.policy.patterns import placeholders
from bot.policy.plan import MAX_INPUTS as MAX_CHARACTERS
from bot.policy.plan import dispatch_size

MAX_INPUTS = 25
MAX_ENTERPRISE_INPUTS = 10


def dispatch_findings(
    subject: str,
    definition: Definition,
    dispatches: Sequence[Mapping[str, str]],
    *,
    enterprise: bool,
) -> Iterator[Finding]:
    """Report why GitHub would reject these sets of `workflow_dispatch` inputs.

    A value that is known only at dispatch time is given as a placeholder, such as `{ref}`.
    """
    trigger = definition.on.get("workflow_dispatch")
    if trigger is None:
        message = "The policy dispatches it, but it has no workflow_dispatch trigger."
        yield Finding("error", "not_dispatchable", subject, message, "Add one under `on`.")
        return
    for inputs in dispatches:
        yield from _input_findings(subject, trigger.inputs, inputs)
    number = max(map(len, [trigger.inputs, *dispatches]))
    if number > (limit := MAX_ENTERPRISE_INPUTS if enterprise else MAX_INPUTS):
        server = "Enterprise Server 3.17 to 3.19 take" if enterprise else "GitHub takes"
        message = f"It has {number} inputs, and {server} {limit}."
        remedy = "Drop some, or join several into one."
        yield Finding("error", "too_many_inputs", subject, message, remedy)


def _input_findings(
    subject: str, declared: Mapping[str, Input], inputs: Mapping[str, str]
) -> Iterator[Finding]:
    for name, value in inputs.items():
        if name not in declared:
            message = f"The policy passes the input '{name}', which the workflow does not declare."
            remedy = f"Declare it, or change the policy. {suggest(name, declared)}"
            yield Finding("error", "input_unknown", subject, message, remedy)
        elif (choices := declared[name].choices) and _is_known(value) and value not in choices:
            message = f"The policy sets '{name}' to '{value}', but it offers {', '.join(choices)}."
            remedy = "Add the value to the input's options, or pass one of those."
            yield Finding("error", "input_choice", subject, message, remedy)
    for name, spec in declared.items():
        if spec.required and not spec.default and not inputs.get(name):
            message = f"It requires the input '{name}', and the policy gives it no value."
            remedy = f"Set inputs.{name} in the policy, or give the input a default."
            yield Finding("error", "input_required", subject, message, remedy)
    if dispatch_size(inputs) > MAX_CHARACTERS:
        message = f"Its inputs hold more than GitHub's {MAX_CHARACTERS:,} characters, as JSON."
        remedy = "Move the long values into a file of the repository."
        yield Finding("error", "inputs_too_long", subject, message, remedy)


def _is_known(value: str) -> bool:
    return bool(value) and not placeholders(value)


def run_name_findings(
    subject: str, definition: Definition, inputs: Mapping[str, str], *, enterprise: bool
) -> Iterator[Finding]:
    carriers = [name for name, value in inputs.items() if "{id}" in value]
    shown = re.findall(r"inputs(?:\.|\[')([\w-]+)", definition.run_name.lower())
    if any(name.lower() in shown for name in carriers):
        return
    lost = (
        "Enterprise Server does not say which run a dispatch started, so none would be judged."
        if enterprise
        else "If GitHub's answer to a dispatch is lost, that run is never judged."
    )
    remedy = (
        f"Put ${{{{ inputs.{carriers[0]} }}}} in its run-name."
        if carriers
        else 'Declare an input id, pass inputs.id = "{id}", and put it in the run-name.'
    )
    message = f"Its run-name does not show {{id}}. {lost}"
    yield Finding("error" if enterprise else "warning", "no_run_id", subject, message, remedy)
