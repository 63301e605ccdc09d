"""The policy's tables for slash commands and pull requests."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import Field, StrictBool

from bot.document import Place, Table
from bot.policy.globs import check_glob
from bot.policy.values import BadValue, Name

if TYPE_CHECKING:
    from bot.policy.model import Policy

Role = Literal["read", "triage", "write", "maintain", "admin"]
"""GitHub's repository roles. Each holds those before it."""
Helper = Literal["triage", "write", "maintain", "admin"]
Writer = Literal["write", "maintain", "admin"]


class Commands(Table):
    """The least role that may give each slash command, or press its button."""

    help: Role = "read"
    """Who may list the commands."""
    status: Role = "read"
    """Who may ask how builds stand."""
    plan: Role = "read"
    """Who may ask what would be built."""
    build: Writer = "write"
    """Who may start builds, a fork's among them."""
    retry: Helper = "write"
    """Who may re-run failed jobs."""
    cancel: Helper = "write"
    """Who may cancel builds."""
    promote: Writer = "maintain"
    """Who may approve the release of a run that passed."""
    hold: Writer = "maintain"
    """Who may put a channel on hold."""
    resume: Writer = "maintain"
    """Who may end a hold."""
    yank: Writer = "maintain"
    """Who may yank a release."""
    unyank: Writer = "maintain"
    """Who may undo a yank."""


class Readiness(Table):
    """Rules that a pull request must meet before review."""

    min_description: int = Field(default=30, ge=0, strict=True)
    """The least number of characters in the description, without comments and headings."""
    require_reference: StrictBool = True
    """The title or description must refer to an issue or a ticket."""
    ticket_prefixes: tuple[Name, ...] = ()
    """Prefixes of tickets that count as a reference: "ABC" accepts ABC-123."""
    forbidden_files: tuple[str, ...] = ()
    """Paths that a pull request may not add or change, written as a channel's `paths`."""
    label: str = Field(default="Not ready to Review", max_length=50, pattern=r"^[^/]*$")
    """The label that a pull request has while it breaks a rule, or "" for none."""
    exempt_authors: tuple[str, ...] = ()
    """Logins whose pull requests always pass."""


def faults(policy: "Policy") -> Iterator[tuple[Place, str]]:
    """What is wrong between these tables and the rest of the policy."""
    releasing = {
        policy.workflows[workflow].file: name
        for name, channel in policy.channels.items()
        for workflow in channel.workflows
        if channel.release and workflow in policy.workflows
        if not policy.workflows[workflow].allow_forks
    }
    for name, workflow in policy.workflows.items():
        if workflow.allow_forks and workflow.file in releasing:
            message = (
                f"release channel '{releasing[workflow.file]}' uses {workflow.file} too. "
                "Give forks a workflow file of their own."
            )
            yield ("workflows", name, "allow_forks"), message
    for name, channel in policy.channels.items():
        yield from _globs(("channels", name, "paths"), channel.paths)
    if policy.readiness:
        yield from _globs(("readiness", "forbidden_files"), policy.readiness.forbidden_files)


def _globs(place: Place, patterns: Sequence[str]) -> Iterator[tuple[Place, str]]:
    for pattern in patterns:
        try:
            check_glob(pattern)
        except BadValue as error:
            yield place, str(error)
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        yield place, "every pattern starts with !, so nothing matches. Put '**' first."
