"""Test steps whose failure GitHub would not show."""

import re
from collections.abc import Iterator

from bot.doctor.definition import Definition
from bot.doctor.finding import Finding
from bot.policy.model import Workflow
from bot.policy.patterns import matches_any

_IGNORED_STATUS = re.compile(r"\|\|\s*(true|:|exit 0)\s*\Z")


def masking_findings(workflow: Workflow, file: str, definition: Definition) -> Iterator[Finding]:
    """Without evidence, the conclusions of `test_steps` are all that tells of the tests."""
    for name, job in definition.jobs.items() if not workflow.needs_evidence else ():
        for step in job.steps:
            if not matches_any(workflow.test_steps, step.get("name", "")):
                continue
            if step.get("continue-on-error", "false") != "false":
                how = "has continue-on-error"
            elif found := _IGNORED_STATUS.search(step.get("run", "")):
                how = f"ends in `{found[0].strip()}`"
            else:
                continue
            yield Finding(
                "warning",
                "failure_masked",
                file,
                f"Step '{step.get('name')}' of job '{name}' {how}, so it cannot fail.",
                "Remove that, or set require_evidence = true.",
            )
