"""Checks of the steps that use wheelgate's own Action."""

import re
from collections.abc import Iterator

from bot.doctor.definition import Definition
from bot.doctor.finding import Finding

_NO_COMMIT = "0" * 40
UNSET_ACTION = f"OWNER/wheelgate@{_NO_COMMIT}"
"""The starter's placeholder. Unlike a word, this commit cannot be a stranger's branch."""
SET_ACTION = (
    "In each `uses: OWNER/wheelgate/...`, put the owner of your copy of wheelgate and a commit "
    "of it. `wheelgate init --action OWNER/wheelgate@COMMIT` does that."
)
_WRITES_RECORD = re.compile(r"(?m)^[^#\n]*\bwheelgate (stage|test|evidence)\b")
_UPLOADS = re.compile(r"/(config/action/upload|upload-artifact)@")


def action_findings(file: str, definition: Definition) -> Iterator[Finding]:
    """Find an Action that names no commit, and records that would stay on the runner."""
    for name, job in definition.jobs.items():
        used = [step.get("uses", "") for step in job.steps]
        if any(each.endswith(f"@{_NO_COMMIT}") for each in used):
            message = "It names no commit of wheelgate's Action, so its jobs cannot start."
            yield Finding("error", "action_unset", file, message, SET_ACTION)
        writers = [n for n, s in enumerate(job.steps) if _WRITES_RECORD.search(s.get("run", ""))]
        has_action = any("/config/action@" in each for each in used)
        if has_action and writers and not any(map(_UPLOADS.search, used[writers[-1] :])):
            yield Finding(
                "warning",
                "records_not_uploaded",
                file,
                f"Job '{name}' writes a manifest or evidence, and no later step uploads it.",
                "End the job with `uses: OWNER/wheelgate/config/action/upload@COMMIT`, "
                "under `if: ${{ !cancelled() }}`.",
            )
