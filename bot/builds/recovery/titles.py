"""Telling from a run's title, or from its check, which build it was dispatched for."""

import re

from bot.builds.model import RunRecord
from bot.gate.facts import Run

_BUILD_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")


def is_dispatched(run: Run, app_login: str) -> bool:
    """True if the App started a run."""
    return run.event == "workflow_dispatch" and run.actor == app_login


def is_run_of(build: RunRecord, run: Run, app_login: str) -> bool:
    """Tell if a run is a build's: its title has the id, and the App, not a forger, ran it."""
    return is_dispatched(run, app_login) and run.file == build.file and build.id in run.title


def id_of(run: Run, in_check: str | None) -> str | None:
    """Return the build id from a run's check or, less reliably, the only one in its title."""
    found = set(_BUILD_ID.findall(run.title))
    return in_check or (found.pop() if len(found) == 1 else None)


def is_earlier_run_of(build: RunRecord, run: Run, in_check: str | None, app_login: str) -> bool:
    """Tell if a run is a build's although no dispatch is recorded. Stricter than `is_run_of`.

    A pull request's branch can give its workflow any run-name, so the branch must be the build's.
    """
    passed = any(build.id in value for value in build.dispatch.inputs.values())
    named = id_of(run, in_check) in (build.id, *build.other_ids)
    same = (run.file, run.head_branch) == (build.file, build.branch)
    return named and same and (passed or in_check is not None) and is_dispatched(run, app_login)
