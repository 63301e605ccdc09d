"""Reviews a pull request's policy in a subprocess, with limits on time and memory.

Anyone may propose a policy, and its patterns and lists decide how long it takes to load. A thread
could not be stopped, and would delay the webhooks meanwhile.
"""

import asyncio
import pickle
import resource
import sys
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from bot.config import RepositoryConfig
from bot.errors import BadInput
from bot.files import MIB
from bot.github.model import CheckView
from bot.policy.load import DEFAULT_PATH, load_policy
from bot.policy.model import Policy
from bot.pulls import review_checks
from bot.pulls.compare import compare
from bot.pulls.known_failures import LegRecord

MAX_SECONDS = 30
MAX_CPU_SECONDS = 5
MAX_MEMORY = 1024 * MIB

_ADVICE = "Shorten its lists and patterns, or re-run this check."


class Trial(NamedTuple):
    """The old and new text of a policy, and the other inputs of its review."""

    config: RepositoryConfig
    in_force: Policy | None
    old: str | None
    new: str
    day: date
    without_evidence: list[str]
    records: list[LegRecord]


async def try_policy(trial: Trial) -> CheckView:
    """Review a policy change in a subprocess. Raise BadInput if that times out or is killed."""
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *("-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(MAX_SECONDS):
            view, _ = await process.communicate(pickle.dumps(tuple(trial)))
    except TimeoutError:
        message = f"The policy could not be reviewed in {MAX_SECONDS} seconds. {_ADVICE}"
        raise BadInput(message) from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise BadInput(
            f"The review of the policy ended with status {process.returncode}. It may take "
            f"{MAX_CPU_SECONDS} seconds of CPU and {MAX_MEMORY // MIB:,} MiB. {_ADVICE}"
        )
    return CheckView.model_validate_json(view)


def _check(trial: Trial) -> CheckView:
    before = trial.in_force
    with suppress(BadInput):
        before = load_policy(trial.old) if trial.old is not None else before
    try:
        after = trial.config.checked_policy(trial.new, DEFAULT_PATH)
        change = compare(before, after, trial.day, trial.without_evidence, trial.records)
        return review_checks.change_check(change)
    except BadInput as error:
        return review_checks.invalid_check(error, merged=False, has_fallback=bool(trial.in_force))


def _limit_process() -> None:
    limits = {resource.RLIMIT_CPU: MAX_CPU_SECONDS, resource.RLIMIT_DATA: MAX_MEMORY}
    for kind, most in limits.items():
        with suppress(ValueError):  # The system's own limit is lower, or it has none of this kind.
            resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    _limit_process()
    view = _check(Trial(*pickle.load(sys.stdin.buffer)))
    sys.stdout.buffer.write(view.model_dump_json().encode())
