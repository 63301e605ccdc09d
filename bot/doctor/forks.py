"""Finds the credentials that a fork's code could read in a workflow that has `allow_forks`."""

import re
from collections.abc import Iterator

from bot.doctor.definition import Definition, Permissions
from bot.doctor.finding import Finding

_SECRET = re.compile(r"(?<![\w.-])secrets(?![\w-])(?:\.[\w-]+)?", re.IGNORECASE)
_REMEDY = "Give forks a workflow of their own without it, or take allow_forks off."


def fork_findings(subject: str, definition: Definition) -> Iterator[Finding]:
    for credential in _credentials(definition):
        message = f"It has allow_forks, and {credential}. A fork's code would get that."
        yield Finding("error", "fork_credentials", subject, message, _REMEDY)
    for name, job in definition.jobs.items():
        if definition.permissions_of(job) is None:
            yield Finding(
                "error",
                "fork_default_token",
                subject,
                f"It has allow_forks, and job '{name}' gets the default token, which may write.",
                "Put `permissions: { contents: read }` at the top of the workflow.",
            )


def _credentials(definition: Definition) -> Iterator[str]:
    for text in definition.texts:
        for expression in text.split("${{")[1:]:
            # Quoted text is dropped first, as it may hold the word or the closing braces.
            code = re.sub(r"'[^']*'", "''", expression).partition("}}")[0]
            for secret in _SECRET.findall(code):
                if secret.lower() != "secrets.github_token":
                    yield f"it reads {secret}"
    for name, job in definition.jobs.items():
        if job.secrets == "inherit":
            yield f"job '{name}' passes on every secret"
        if job.environment:
            yield f"job '{name}' has an environment, with its secrets"
        for permission in _writes(definition.permissions_of(job)):
            yield f"job '{name}' has the permission {permission}"


def _writes(permissions: Permissions) -> list[str]:
    if isinstance(permissions, dict):
        return [f"{name}: write" for name, level in permissions.items() if level == "write"]
    return ["write-all"] if permissions == "write-all" else []
