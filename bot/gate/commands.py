"""Whether a command of `wheelgate test` ended well, and used the staged projects."""

from collections.abc import Iterator, Set

from bot import words
from bot.gate.reasons import Code
from bot.wheels.evidence import Command


def command_flaws(family: str, command: Command, staged: Set[str]) -> Iterator[tuple[Code, str]]:
    """List what is wrong with a command. `staged` are the staged projects that were installed."""
    subject = f"{family}'s test command '{command.name}'"
    if strays := _strays(command, staged):
        message = (
            f"{subject} imported {strays}, not from the staged wheel. Check that the "
            "wheel holds the module, that --environment is the tests' Python, and that the sources "
            "are not on its path, as through pytest's `pythonpath` or the working directory."
        )
        yield Code.WRONG_IMPORT, message
    if fault := _bad_ending(command, staged):
        yield Code.COMMAND_FAILED, f"{subject} {fault}"
    elif staged and not strays and staged.isdisjoint(command.imported):
        unowned = _strays(command, {""})
        instead = f" It imported {unowned}, which no wheel installed." if unowned else ""
        message = (
            f"{subject} was not seen to import {words.some(sorted(staged))}.{instead} Check that "
            "the wheel holds its modules, and that they load without an error. wheelgate watches "
            "through PYTHONPATH, so tox needs `passenv = PYTHONPATH`. It cannot watch `python -I` "
            "or another language: record such tests with `wheelgate evidence`."
        )
        yield Code.NOT_IMPORTED, message


def _strays(command: Command, projects: Set[str]) -> str:
    theirs = (each for each in command.strays if each.project in projects)
    return words.some(f"{each.module} from {each.origin}" for each in theirs)


def _bad_ending(command: Command, staged: Set[str]) -> str | None:
    if command.exit_status is None:
        return "did not run to its end: it was cancelled or killed, or never began. See the log."
    if command.exit_status:
        return f"ended with exit status {command.exit_status}. See the job's log."
    if command.hides_status:
        return "hides its exit status behind `|| true` or the like. Take that away."
    if command.gap:
        return command.gap
    if crashed := sorted(staged & set(command.crashed)):
        return (
            f"succeeded, but a Python process in it that had imported {words.some(crashed)} "
            "crashed or was killed. Give wheelgate the test command itself, without a script."
        )
    return None
