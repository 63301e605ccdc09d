"""The entry point: it hands a command line to the job client or to the other commands."""

from pathlib import Path
from typing import TYPE_CHECKING

from handlers.job import main as job_client

if TYPE_CHECKING:
    from bot.index.stage_checks import StageChecks


def _read_policy(path: Path) -> "StageChecks":
    from bot.index.stage_policy_checks import PolicyStageChecks
    from handlers.cli.options import read_policy

    return PolicyStageChecks(read_policy(path))


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    name = arguments[0] if arguments else None
    if name == "stage":
        return job_client.run(arguments, read_policy=_read_policy)
    if name in job_client.COMMANDS:
        return job_client.run(arguments)
    from handlers.cli import commands  # typer is slow to import.

    return commands.run(arguments)


def main() -> None:
    job_client.main(run)
