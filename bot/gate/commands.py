"""Checks that a command run by `wheelgate test` succeeded and imported the staged wheels."""

from collections.abc import Iterator, Set

from bot import words
from bot.gate.reasons import Code
from bot.wheels.evidence import Command


def command_flaws(
    family: str, command: Command, staged: Set[str], dependencies: Set[str]
) -> Iterator[tuple[Code, str]]:
    """Yield a reason code and a message for each problem with a test command.

    `staged` names the staged projects that were installed, and the command must import one. If it
    declares no JUnit report, as with an SDK's self-test, importing one of `dependencies` is enough.
    """
    uses_build = not staged.isdisjoint(command.imported)
    uses_dependency = not dependencies.isdisjoint(command.imported)
    is_self_test = uses_dependency and not (uses_build or command.names_report)
    subject = f"{family}'s test command '{command.name}'"
    if strays := _strays(command, staged):
        message = (
            f"{subject} imported {strays}, not from the staged wheel. Check that the "
            "wheel holds the module, that --environment is the tests' Python, and that the sources "
            "are not on its path, as through pytest's `pythonpath` or the working directory."
        )
        yield Code.WRONG_IMPORT, message
    if fault := _bad_ending(command, staged, is_self_test=is_self_test):
        yield Code.COMMAND_FAILED, f"{subject} {fault}"
    elif staged and not (strays or uses_build or is_self_test):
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
    theirs = (stray for stray in command.strays if stray.project in projects)
    return words.some(f"{stray.module} from {stray.origin}" for stray in theirs)


def _bad_ending(command: Command, staged: Set[str], *, is_self_test: bool) -> str | None:
    if command.exit_status is None:
        return "did not run to its end: it was cancelled or killed, or never began. See the log."
    if command.exit_status:
        return f"ended with exit status {command.exit_status}. See the job's log."
    if command.hides_status:
        return "hides its exit status behind `|| true` or the like. Take that away."
    if command.runs and not (command.names_report or is_self_test):
        return "ran pytest or unittest, so it is not one test. Name its report with --junit."
    if command.gap:
        return command.gap
    if crashed := sorted(staged & set(command.crashed)):
        return (
            f"succeeded, but a Python process in it that had imported {words.some(crashed)} "
            "crashed or was killed. Give wheelgate the test command itself, without a script."
        )
    return None
