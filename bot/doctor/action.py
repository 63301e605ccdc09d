"""Checks of the steps that use wheelgate's Action and its job client."""

import re
from collections.abc import Iterator, Mapping

from bot.doctor.definition import Definition, jobs_in
from bot.doctor.finding import Finding

_NO_COMMIT = "0" * 40
UNSET_ACTION = f"OWNER/wheelgate@{_NO_COMMIT}"
"""The placeholder for the Action in generated workflows, until the user fills it in.

Its commit is all zeros, since a word such as COMMIT could match a branch in someone else's copy.
"""
SET_ACTION = (
    "In each `uses: OWNER/wheelgate/...`, put the owner of your copy of wheelgate and a commit "
    "of it. `wheelgate init --action OWNER/wheelgate@COMMIT` does that."
)
# The client may be named in a variable, an expression or a list of arguments.
_CLIENT = r"""(?m)^[^#\n]*(\bwheelgate|WHEELGATE_CLIENT)["'}%, \\]+"""
STAGES = re.compile(rf"{_CLIENT}stage\b")
TESTS = re.compile(rf"{_CLIENT}(test|evidence)\b")
_UPLOADS = re.compile(r"/(config/action/upload|upload-artifact)@")


def action_findings(file: str, definition: Definition) -> Iterator[Finding]:
    """Report jobs that still use the Action's placeholder commit, or never upload their records."""
    for name, job in definition.jobs.items():
        used = [step.get("uses", "") for step in job.steps]
        if any(uses.endswith(f"@{_NO_COMMIT}") for uses in used):
            message = "It names no commit of wheelgate's Action, so its jobs cannot start."
            yield Finding("error", "action_unset", file, message, SET_ACTION)
        runs = enumerate(step.get("run", "") for step in job.steps)
        writers = [n for n, run in runs if STAGES.search(run) or TESTS.search(run)]
        has_action = any("/config/action@" in uses for uses in used)
        if has_action and writers and not any(map(_UPLOADS.search, used[writers[-1] :])):
            yield Finding(
                "warning",
                "records_not_uploaded",
                file,
                f"Job '{name}' writes a manifest or evidence, and no later step uploads it.",
                "End the job with `uses: OWNER/wheelgate/config/action/upload@COMMIT`, "
                "under `if: ${{ !cancelled() }}`.",
            )


def record_findings(
    subject: str, reached: Mapping[str, Definition], scripts: str, *, builds: bool
) -> Iterator[Finding]:
    """Report an error if no workflow step or script writes a manifest, or none writes evidence."""
    if any(job.uses and job.calls not in reached for job in jobs_in(reached)):
        return
    text = "\n".join([scripts, *(text for workflow in reached.values() for text in workflow.texts)])
    if builds and not (STAGES.search(text) or "/config/action/stage@" in text):
        message = "No step or script writes a manifest, and nothing is released without."
        remedy = "Run `wheelgate stage` in each build job."
        yield Finding("error", "release_unstaged", subject, message, remedy)
    if not TESTS.search(text):
        message = "No step or script writes evidence, and nothing is released without."
        remedy = "Run the tests through `wheelgate test`."
        yield Finding("error", "release_unproven", subject, message, remedy)
