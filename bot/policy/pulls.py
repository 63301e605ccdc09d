"""The policy's tables for slash commands and pull requests."""

from typing import Literal

from pydantic import Field, StrictBool

from bot.document import Table
from bot.policy.values import Name

Role = Literal["read", "triage", "write", "maintain", "admin"]
"""GitHub's repository roles, from the least to the most privileged."""
TriageOrAbove = Literal["triage", "write", "maintain", "admin"]
WriteOrAbove = Literal["write", "maintain", "admin"]


class Commands(Table):
    """The minimum repository role needed to use each slash command, or its button."""

    help: Role = "read"
    """Who may list the commands."""
    status: Role = "read"
    """Who may ask for the status of builds."""
    plan: Role = "read"
    """Who may ask what would be built."""
    build: WriteOrAbove = "write"
    """Who may start builds, including builds of a fork's code."""
    retry: TriageOrAbove = "write"
    """Who may re-run failed jobs."""
    cancel: TriageOrAbove = "write"
    """Who may cancel builds."""
    promote: WriteOrAbove = "maintain"
    """Who may approve the release of a run that passed."""
    hold: WriteOrAbove = "maintain"
    """Who may put a channel on hold, which pauses its releases."""
    resume: WriteOrAbove = "maintain"
    """Who may resume the releases of a channel that is on hold."""
    discard: WriteOrAbove = "maintain"
    """Who may discard a waiting promotion."""
    yank: WriteOrAbove = "maintain"
    """Who may yank a release."""
    unyank: WriteOrAbove = "maintain"
    """Who may undo a yank."""


class Readiness(Table):
    """Rules that a pull request must meet before review."""

    min_description: int = Field(default=30, ge=0, strict=True)
    """The fewest characters in the description, without comments and headings. 0 for no rule."""
    require_reference: StrictBool = True
    """The title or description must refer to an issue, as #123 or by its URL, or to a ticket."""
    ticket_prefixes: tuple[Name, ...] = ()
    """Prefixes of tickets that count as a reference: "ABC" accepts ABC-123."""
    forbidden_files: tuple[str, ...] = ()
    """Paths that a pull request may not add or change, in the syntax of a channel's `paths`."""
    label: str = Field(default="Not ready to Review", max_length=50, pattern=r"^[^/]*$")
    """The label that a pull request has while it breaks a rule, or "" for none."""
    exempt_authors: tuple[str, ...] = ()
    """Logins whose pull requests are exempt from these rules."""
