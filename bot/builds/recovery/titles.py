"""Telling from a run's title, or from its check, which build it was dispatched for."""

import re

from bot.builds.model import RunRecord
from bot.gate.facts import Run

_BUILD_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")


def is_dispatched(run: Run, app_login: str) -> bool:
    """Whether the App itself started a run, through `workflow_dispatch`."""
    return run.event == "workflow_dispatch" and run.actor == app_login


def is_run_of(build: RunRecord, run: Run, app_login: str) -> bool:
    """Tell if the App dispatched this run for `build`, going by the build id in the run's title."""
    return is_dispatched(run, app_login) and run.file == build.file and build.id in run.title


def id_of(run: Run, in_check: str | None) -> str | None:
    """Return a run's build id: `in_check` if given, else the only id in the run's title, if any."""
    found = set(_BUILD_ID.findall(run.title))
    return in_check or (found.pop() if len(found) == 1 else None)


def is_earlier_run_of(build: RunRecord, run: Run, in_check: str | None, app_login: str) -> bool:
    """Tell if a run belongs to `build` although the database has no record of dispatching it.

    This is stricter than `is_run_of`: the run must be on the build's branch, since a pull request's
    branch can give its workflow any run-name.
    """
    passed = any(build.id in value for value in build.dispatch.inputs.values())
    named = id_of(run, in_check) in (build.id, *build.other_ids)
    same = (run.file, run.head_branch) == (build.file, build.branch)
    return named and same and (passed or in_check is not None) and is_dispatched(run, app_login)
