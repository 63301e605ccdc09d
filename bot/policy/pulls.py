"""The policy's tables for slash commands and pull requests."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.document import Place, Table

if TYPE_CHECKING:
    from bot.policy.model import Policy


class Commands(Table):
    """Who may give which slash command."""


class Readiness(Table):
    """Rules that a pull request must meet before review."""


def faults(policy: "Policy") -> Iterator[tuple[Place, str]]:
    """What is wrong between these tables and the rest of the policy."""
    yield from ()
