"""Watching where a command's Python processes import the installed projects from."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bot.wheels.evidence import Import
from handlers.job import import_recorder
from handlers.job.modules import ModuleOwners

MAX_ELSEWHERE = 3
"""How many modules from elsewhere are recorded for one project."""

# It starts the recorder, takes itself off sys.path, and gives way to the sitecustomize that
# Python would have found. Python ignores the ImportError if there is none. Any Python that the
# tests start runs this, even 2.7. The recorder gets no file name, so coverage tools pass it over.
_SITECUSTOMIZE = """\
import os, sys
if sys.version_info >= (3, 7):
    recorder = {{}}
    exec(compile({source!a}, "<wheelgate>", "exec"), recorder)
    recorder["start"]({folder!a}, set({watched!a}.split()))
sys.path.remove(os.path.dirname(__file__))
del sys.modules["sitecustomize"]
import sitecustomize
"""


@dataclass
class _Process:
    events: set[str] = field(default_factory=set)
    loads: set[tuple[str, str, str]] = field(default_factory=set)
    """Each module's name and file, and the version of the Python that loaded it."""


class ImportWatch:
    """Watches through a `sitecustomize` in a scratch folder, so that nothing is installed."""

    def __init__(self, owners: ModuleOwners, scratch: Path) -> None:
        self._owners, self._folder = owners, scratch / "imports"
        self._folder.mkdir()
        script = _SITECUSTOMIZE.format(
            source=Path(import_recorder.__file__).read_text(encoding="utf-8"),
            folder=str(self._folder),
            watched=" ".join(owners.watched),
        )
        (self._folder / "sitecustomize.py").write_text(script, encoding="ascii")

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return the environment variables for the command."""
        path = os.pathsep.join(filter(None, (str(self._folder), inherited.get("PYTHONPATH"))))
        return {**inherited, "PYTHONPATH": path, import_recorder.OUTERMOST: "1"}

    def read(self, command_pid: int | None) -> tuple[tuple[Import, ...], tuple[str, ...]]:
        """Return the imports, and the projects that a process had loaded when it crashed.

        Only a process that a shell or the like started can count as crashed. The command has its
        exit status, and tests may well kill the processes that they start. `command_pid` is None
        if the command is known to be no shell.
        """
        processes = dict(self._processes())
        loads = {load for process in processes.values() for load in process.loads}
        imports = {load: self._owners.identify(*load) for load in loads}
        crashed = {
            each.project
            for pid, process in processes.items()
            if command_pid not in (None, pid) and process.events == {"outermost"}
            for load in process.loads
            for each in imports[load]
        }
        return _few({each for found in imports.values() for each in found}), tuple(sorted(crashed))

    def _processes(self) -> Iterator[tuple[int, _Process]]:
        for log in self._folder.glob("*.log"):
            process = _Process()
            # What follows the last line break is still being written.
            for line in set(log.read_text(encoding="ascii").split("\n")[:-1]):
                event, module, path, version = ast.literal_eval(line)
                if event == "loaded":
                    process.loads.add((module, path, version))
                else:
                    process.events.add(event)
            yield int(log.stem), process


def _few(imports: set[Import]) -> tuple[Import, ...]:
    """Keep, for each project and Python, one import from the install and a few from elsewhere."""
    kinds = defaultdict(list)
    for each in sorted(imports, key=lambda x: (x.project, x.python, x.module, x.elsewhere or "")):
        kinds[each.project, each.python, bool(each.elsewhere)].append(each)
    return tuple(
        each
        for (_, _, elsewhere), found in kinds.items()
        for each in found[: MAX_ELSEWHERE if elsewhere else 1]
    )
