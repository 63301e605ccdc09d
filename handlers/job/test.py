"""The `wheelgate test` command, which runs tests and records what they ran against."""

import os
import re
import shutil
import sys
import tempfile
import uuid
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from bot.errors import BadInput
from bot.wheels.evidence import Command, Evidence, FailedTest, Installed, JUnitReport, combine
from bot.wheels.platforms import named_platform
from bot.words import some
from handlers.job.actions import warn
from handlers.job.distributions import Distribution, find_distributions, hash_distributions
from handlers.job.evidence_file import EvidenceFile, add_shared_arguments
from handlers.job.gpus import GpuQuery
from handlers.job.imports import ImportWatch
from handlers.job.interpreter import Interpreter, ask_interpreter
from handlers.job.junit_files import short, stamp, stamps, with_reports
from handlers.job.known_failures import WatchedFailures, listed_patterns
from handlers.job.modules import ModuleOwners
from handlers.job.process import Process

_SYSTEMS = {"linux": "linux", "darwin": "mac", "win32": "win"}
_SHELL = re.compile(r"((a|ba|da|k|z|pw)?sh|powershell|cmd)(\.exe)?|\S+\.(sh|bat|ps1)")
_RUNNER = re.compile(r"(-m)?(py\.?test|unittest)(\.exe)?")
# Matches `pytest || true` and the like, which would hide a crash after Python's exit handlers.
_TESTS_OR_TRUE = re.compile(
    r"(\b(python[\d.]*|pytest|tox|make)|\.py|\.sh)(\s((?!&&)[^;\n])*)?\|\|\s*(true|:|exit 0)[\s;]*$"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s OPTION... -- COMMAND..."
    add_shared_arguments(parser)
    parser.add_argument(
        "--environment",
        default="python",
        metavar="PYTHON",
        help="The interpreter that runs the tests. By default the python on PATH.",
    )
    parser.add_argument(
        "--policy",
        type=Path,
        metavar="FILE",
        help="The policy, whose known failures then do not fail pytest or unittest.",
    )


def test(
    *,
    environment: str,
    policy: Path | None,
    junit: list[str],
    optional_junit: list[str],
    command: Sequence[str] = (),  # noqa: PT028
    **labels: Any,
) -> int:
    """In a test job: run the tests, and record what they ran against.

    The command's output, signals and exit status pass through. The evidence holds that status, what
    was installed, where the tests imported it from, the reports that the command wrote, and the
    GPUs. If no report is named, the command counts as one test, and may not be a shell, pytest or
    unittest. A further call adds to the evidence. With --policy, the status is 0 only if the
    command succeeds and its reports show no failure but the target's known ones.
    """
    if not command:
        raise BadInput("Give the test command after --, as in: wheelgate test ... -- pytest tests")
    file = EvidenceFile(environment, **labels)
    is_shell = any(_SHELL.fullmatch(Path(word).name) for word in command)
    hides_status = is_shell and any(map(_TESTS_OR_TRUE.search, command))
    call = Command(id=uuid.uuid4().hex, name=_name(command), hides_status=hides_status)
    # Record the command as unfinished first, so that the release is blocked if it never ends.
    unfinished = file.blank.replace(commands=(call,), wrapped=True)
    at_start = file.update(lambda earlier: combine(earlier, unfinished))
    if named_platform(file.blank.platform).system not in (None, _SYSTEMS.get(sys.platform)):
        raise BadInput(f"--platform is {file.blank.platform}, but this runner is {sys.platform}.")
    if is_shell and not junit:
        raise BadInput(
            "A shell may drop the tests' exit status, as in a pipe, so it cannot count as a test. "
            "Name the tests' report with --junit, or give the test command without a shell."
        )
    is_the_test = not (junit or optional_junit)
    if is_the_test and any(map(_is_runner, command)):
        raise BadInput(
            "A test runner succeeds even if it skips every test, so it cannot count as one. Name "
            "its report, as in: --junit tests.xml -- pytest --junitxml=tests.xml. For unittest, "
            "use unittest-xml-reporting."
        )
    patterns = listed_patterns(policy, file.blank) if policy else ()

    with tempfile.TemporaryDirectory(prefix="wheelgate-", ignore_cleanup_errors=True) as scratch:
        interpreter = ask_interpreter(environment)
        distributions = find_distributions(interpreter)
        records = {dist: stamp(Path(dist.record)) for dist in distributions if dist.files}
        installed = hash_distributions(distributions, interpreter, warn)
        python = shutil.which(environment) or environment
        gpus = GpuQuery(python, Path(scratch))
        owners = ModuleOwners(distributions, list(interpreter.sites))
        watch = ImportWatch(owners, interpreter.version, Path(scratch), patterns)
        stale = stamps([*junit, *optional_junit])
        with Process() as process:
            status = process.run(command, watch.variables(os.environ))
            stopped_by = process.stopped_by
            call = call.replace(exit_status=None if stopped_by else status)
            call, failed = watch.add_to(
                call, None if _is_launcher(command, python) else process.pid
            )
            watched = WatchedFailures(failed, patterns, len(at_start.known_failures))
            faults: list[BadInput] = []
            suites, result = [[pattern] for pattern in junit], unfinished.replace(commands=(call,))
            result = with_reports(result, suites, optional_junit, stale, faults, watched.listing)
            result = _with_outcome(watched.compare(result), is_the_test=is_the_test).replace(
                interpreters=(interpreter.version,),
                installed=(*installed, *_reinstalled(records, interpreter)),
                gpus=gpus.result(wait=not stopped_by),
            )
            # The tests may have deleted the file, and with it the earlier calls.
            whole = file.update(lambda now: combine(_if_it_records(now, call) or at_start, result))

    if policy and (names := some(test.name for test in result.failures if test.listable)):
        warn(f"failed, and not excused as a known failure of this target today: {names}.")
    for message in (*map(str, faults), *_gate_warnings(result), f"wrote {file.summary(whole)}"):
        warn(message)
    if stopped_by and not status:
        return 128 + stopped_by
    # A failure may have been excused as it ran, though the reports do not confirm it as known.
    is_doubted = watched.listed and (result.is_red or call.crashed)
    if policy and not status and (result.failed or is_doubted):
        return 1
    return status - 2**32 if status >= 2**31 else status  # Python exits with a signed number.


def _is_runner(word: str) -> bool:
    """Tell if a command-line word names pytest or unittest, and not a folder of that name."""
    path = Path(word)
    return bool(_RUNNER.fullmatch(path.name)) and (word == path.name or not path.is_dir())


def _reinstalled(
    records: Mapping[Distribution, str], interpreter: Interpreter
) -> tuple[Installed, ...]:
    """Rehash the projects whose RECORD file changed during the tests, as after a reinstall.

    A project that was removed gets no digest.
    """
    changed = {dist.project for dist, was in records.items() if stamp(Path(dist.record)) != was}
    if not changed:
        return ()
    warn(
        f"the command reinstalled or removed {some(sorted(changed))}. "
        "That blocks if a staged project now has other files."
    )
    return hash_distributions(find_distributions(interpreter), interpreter, warn, only=changed)


def _if_it_records(evidence: Evidence | None, call: Command) -> Evidence | None:
    return evidence if evidence and any(own.id == call.id for own in evidence.commands) else None


def _with_outcome(evidence: Evidence, *, is_the_test: bool) -> Evidence:
    """Add the command's own exit status to the evidence as a test report, in two cases.

    Either the command counts as the one test (`is_the_test`), or it failed though no test did.
    """
    [call] = evidence.commands
    fails = bool(call.exit_status) and not evidence.failed
    counts = is_the_test and call.exit_status is not None
    if not (fails or counts):
        return evidence
    report = JUnitReport(name=call.name, tests=int(counts), failed=int(fails), skipped=0)
    failure = FailedTest(name=call.name, message=f"It ended with exit status {call.exit_status}.")
    return evidence.replace(reports=(*evidence.reports, report), failures=(failure,) * fails)


def _gate_warnings(evidence: Evidence) -> list[str]:
    """List warnings, for the job's log, about evidence that will or may block the release.

    Some are conditional, since the test job does not know which projects were staged.
    """
    [call] = evidence.commands
    proven = {package.project for package in evidence.installed if package.content_sha256}
    doubts = [
        f"{stray.module} came from {stray.origin}. That blocks if {stray.project} is staged."
        for stray in call.strays
        if stray.project in proven
    ]
    if call.exit_status == 0 and call.gap:
        doubts.append(f"this blocks, since the command {call.gap}")
    if call.runs and not call.names_report:
        doubts.append("pytest or unittest ran with no --junit. That blocks if it used the build.")
    if call.hides_status:
        doubts.append("the script ends in `|| true` or the like, so this blocks.")
    if call.exit_status == 0 and call.crashed:
        doubts.append("a Python process of the command crashed. That blocks if it used the build.")
    if call.exit_status == 0 and not (call.imported or doubts):
        doubts.append("no import of an installed project was seen, so this blocks.")
    return doubts


def _name(command: Sequence[str]) -> str:
    """Name a command by its program, module and script only, as other arguments may be secret."""
    if not shutil.which(command[0]):
        return "(no such program)"

    def is_harmless(pair: tuple[str, str]) -> bool:
        before, word = pair
        is_module = before == "-m" and word.replace(".", "").isidentifier()
        return is_module or word in ("-c", "-m") or os.path.exists(word)  # noqa: PTH110

    harmless = takewhile(is_harmless, pairwise(command[:4]))
    return short(" ".join([Path(command[0]).name, *(word for _, word in harmless)]))


def _is_launcher(command: Sequence[str], python: str) -> bool:
    """Tell if the command is a Windows launcher, such as a virtual environment's pytest.exe.

    A launcher runs Python as a child process.
    """
    program = shutil.which(command[0]) if sys.platform == "win32" else None
    return program is not None and Path(program).resolve().parent == Path(python).resolve().parent
