"""Finding out from GitHub which jobs each re-run of a workflow run was requested for."""

from collections.abc import Callable, Iterable

from bot.builds.model import Build
from bot.builds.recovery.copies import copies_in
from bot.gate.facts import Run
from bot.github import actions, checks
from bot.github.errors import suppress_status
from bot.github.repository import Repository


async def read_unwanted(
    github: Repository,
    run: Run,
    attempts: Iterable[int],
    is_wheelgate: Callable[[str], bool],
    app_id: str | None = None,
) -> dict[int, tuple[str, ...] | None]:
    """Map each run attempt to the failed jobs that it re-ran only as a side effect, or to None.

    An attempt that someone else started has no such jobs. For one that wheelgate started, they are
    read from the copy of the retry log in the run's check. None means that no copy tells.
    """
    found: dict[int, tuple[str, ...] | None] = {}
    for attempt in attempts:
        starter = await actions.attempt_starter(github, run.id, attempt)
        found[attempt] = None if starter is None or is_wheelgate(starter) else ()
    own = {attempt for attempt, keys in found.items() if keys is None}
    with suppress_status(403):
        listed = await checks.list_checks(github, run.head_sha, app_id) if own else []
        for copy in (copy for check in listed for copy in copies_in(check.text)):
            if isinstance(copy, Build) and copy.run_id == run.id:
                for attempt in own.intersection(copy.retry_log.unwanted):
                    found[attempt] = (*(found[attempt] or ()), *copy.retry_log.unwanted[attempt])
    return found
