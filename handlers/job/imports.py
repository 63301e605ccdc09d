"""Records from which files the test command's Python processes import installed projects.

A `sitecustomize` module wraps private functions of importlib, pytest and unittest. A finder would
miss pytest's import hook, and a test script can drop a status or overwrite a report. If a Python
version drops importlib's function, the leg blocks.
"""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot import stars
from bot.wheels.evidence import Command, StrayImport
from handlers.job import import_recorder, run_recorder
from handlers.job.distributions import Distribution, is_product, is_test_module
from handlers.job.junit_files import short
from handlers.job.modules import ModuleOwners

MAX_STRAYS = 3
"""The most imports from outside its installed files that are recorded for each project."""
_TEST_EVENTS = ("began", "passed", "selected", "ran", "listable", "unlistable")

# This script starts the recorder, takes itself off sys.path, and imports the sitecustomize that
# Python would have found. Python ignores the ImportError if there is none. Any Python that the
# tests start runs this, even 2.7. The recorder gets no file name, so coverage tools ignore it.
_SITECUSTOMIZE = """\
import os, sys
if sys.version_info >= (3, 7):
    ours = {{"patterns": {patterns!a}}}
    for source in {sources!a}:
        exec(compile(source, "<wheelgate>", "exec"), ours)
    is_listed = eval("lambda test: matches_any(patterns, test)", ours)
    ours["start"]({folder!a}, set({watched!a}.split()), ours["RunRecorder"], is_listed)
sys.path.remove(os.path.dirname(__file__))
del sys.modules["sitecustomize"]
import sitecustomize
"""


@dataclass
class _Process:
    events: set[str] = field(default_factory=set)
    loads: set[tuple[str, str, str]] = field(default_factory=set)
    """Each import that the process began, as (module name, file path, Python version)."""
    finished: set[str] = field(default_factory=set)
    """The files of the modules that loaded without an error."""
    tests: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Each logged test event's subjects: run ids for `began` and `passed`, otherwise test names."""


class ImportWatch:
    """Records a command's imports through a `sitecustomize` module in a scratch folder."""

    def __init__(
        self, owners: ModuleOwners, version: str, scratch: Path, patterns: Sequence[str]
    ) -> None:
        """Write the `sitecustomize` module that starts the recording.

        `version` is the tests' Python version. `patterns` match the tests that are known failures.
        """
        self._owners, self._version, self._folder = owners, version, scratch / "imports"
        self._folder.mkdir()
        modules = stars, run_recorder, import_recorder
        script = _SITECUSTOMIZE.format(
            sources=[Path(module.__file__ or "").read_text(encoding="utf-8") for module in modules],
            patterns=patterns,
            folder=str(self._folder),
            watched=" ".join(owners.watched),
        )
        (self._folder / "sitecustomize.py").write_text(script, encoding="ascii")

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return the test command's environment variables, set up so that imports are recorded."""
        path = os.pathsep.join(filter(None, (str(self._folder), inherited.get("PYTHONPATH"))))
        kept = {name: value for name, value in inherited.items() if name != run_recorder.IN_TESTS}
        return {**kept, "PYTHONPATH": path, import_recorder.OUTERMOST: "1"}

    def add_to(self, command: Command, pid: int | None) -> tuple[Command, list[str]]:
        """Add the logged imports, test runs and crashes to `command`, the test command's record.

        Return that record, and the names of the failed tests that a known failure could excuse.

        `pid` is the command's process id, or None to report no crashes. A crash is reported only
        for a top-level Python process other than `pid`, such as one started by a shell: the command
        itself has an exit status, and tests may kill their own child processes.
        """
        processes = dict(self._processes())
        imported, strays = set[str](), defaultdict[str, list[StrayImport]](list)
        finished = {path for process in processes.values() for path in process.finished}
        loads = {load for process in processes.values() for load in process.loads}
        for module, path, version in sorted(loads):
            owners = self._owners.of(module)
            installers = [owner for owner in owners if _has_installed(owner, Path(path))]
            top, *inner = module.split(".")
            if installers and version == self._version:
                imported.update(owner.project for owner in installers if path in finished)
            elif (owners or is_product(top)) and not any(map(is_test_module, inner)):
                origin = short(path if version == self._version else f"{path} (Python {version})")
                for project in [owner.project for owner in owners] or [""]:
                    strays[project].append(
                        StrayImport(project=project, module=module, origin=origin)
                    )
        crashed = {
            owner.project
            for number, process in processes.items()
            if pid not in (None, number) and process.events == {"outermost"}
            for module, _, _ in process.loads
            for owner in self._owners.of(module)
        }
        began, passed, selected, ran, listable, unlistable = (
            {name for process in processes.values() for name in process.tests[event]}
            for event in _TEST_EVENTS
        )
        command = command.replace(
            imported=tuple(sorted(imported)),
            strays=tuple(stray for name in sorted(strays) for stray in strays[name][:MAX_STRAYS]),
            crashed=tuple(sorted(crashed)),
            runs=len(began),
            failed_runs=len(began - passed),
            unrun_tests=len(selected - ran),
        )
        return command, sorted(listable - unlistable)

    def _processes(self) -> Iterator[tuple[int, _Process]]:
        for log in self._folder.glob("*.log"):
            process = _Process()
            # What follows the last line break is still being written.
            for line in set(log.read_text(encoding="ascii").split("\n")[:-1]):
                event, module, path, version = ast.literal_eval(line)
                if event == "loading":
                    process.loads.add((module, path, version))
                elif event == "loaded":
                    process.finished.add(path)
                elif event in _TEST_EVENTS:
                    process.tests[event].update(module.splitlines())
                else:
                    process.events.add(event)
            yield int(log.stem), process


def _has_installed(distribution: Distribution, path: Path) -> bool:
    """Whether a path is one of a project's installed files, even through a linked folder.

    It compares folders and not files, since uv links the files of all environments to one cache.
    """
    for folder in path.parents:
        if path.relative_to(folder).as_posix() in distribution.files:
            with suppress(OSError):
                if folder.samefile(distribution.site):
                    return True
    return False
