"""Runs at the start of each Python process of the tests, and logs its imports.

It must run on Python 3.7 with the standard library alone. It writes each line at once, to a file
for each process id, so that a crash or a fork loses nothing.
"""

# This imports only modules that Python has loaded at start-up, and pathlib is not one of them.
# ruff: noqa: PTH100, PTH118

from __future__ import annotations

import atexit
import os
import sys
from io import FileIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OUTERMOST = "WHEELGATE_OUTERMOST"
"""The environment variable that marks the test command's top-level Python processes.

Each of them unsets it, so that its child processes do not inherit it.
"""


class _Recorder:
    def __init__(self, folder: str, watched: set[str]) -> None:
        self.folder, self.watched = folder, watched
        # Tests may replace these with mocks.
        self.getpid, self.version = os.getpid, "{}.{}".format(*sys.version_info)
        self.prefixes = (os.path.join(sys.prefix, ""), os.path.join(sys.base_prefix, ""))
        self.roots: set[tuple[str, str]] = set()
        """The (top-level name, parent folder) of each watched module imported so far."""
        self.unfinished: dict[str, str] = {}
        """The file path, by module name, of each logged import that has not finished loading."""

    def log(self, event: str, module: str = "", path: str = "") -> None:
        try:
            with FileIO(f"{self.folder}/{self.getpid()}.log", "a") as file:
                file.write(f"{(event, module, path, self.version)!a}\n".encode())
        except OSError:
            pass  # The process may have outlived the command, or have changed its user.

    def loading(self, spec: Any) -> None:
        try:
            if spec.has_location and self._is_wanted(spec.name, spec.origin):
                self.unfinished[spec.name] = path = os.path.abspath(spec.origin)
                self.log("loading", spec.name, path)
        except Exception:
            pass  # A module may have no spec, and an import hook may make an odd one.

    def loaded(self, name: str) -> None:
        path = self.unfinished.pop(name, None)
        if path:
            self.log("loaded", name, path)

    def end(self) -> None:
        main = getattr(sys.modules.get("__main__"), "__spec__", None)  # python -m MODULE
        self.loading(main)
        self.loaded(getattr(main, "name", ""))
        # pytest's --import-mode=importlib bypasses `import`. A mock or a stub does not count.
        for name in list(self.unfinished):
            module: Any = sys.modules.get(name)
            if type(module) is type(sys) and module.__spec__:
                self.loaded(name)
        if not _has_uncaught_exception():
            self.log("ended")

    def _is_wanted(self, name: str, origin: str) -> bool:
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        root, spells_name, _ = origin.rpartition(os.sep + name.replace(".", os.sep))
        if name in self.watched or f"{parent}.*" in self.watched:
            self.roots.add((top, root))
            return True
        if not parent:
            return not origin.startswith(self.prefixes)
        # The path of generated code, as of torch.compile, does not spell its module's name.
        return bool(spells_name) and top in self.watched and (top, root) not in self.roots


def start(folder: str, watched: set[str], run_recorder: Any, is_listed: Any) -> None:
    """Hook Python's import system to log where modules are loaded from, to files in `folder`.

    It logs the modules in `watched`, where `NAME.*` means each child of a package. It also logs a
    submodule that comes from another copy of a watched package, and any top-level module from
    outside Python's own folders, as from a checkout.
    """
    recorder = _Recorder(folder, watched)
    runs = run_recorder(recorder.log, is_listed)
    # Every module that is made from a spec passes through this function before its code runs,
    # whichever finder found it. A finder of our own would miss those that come before it, such
    # as pytest's, and could not tell an import from a mere `find_spec`.
    importlib: Any = sys.modules["_frozen_importlib"]
    init_module_attrs, verbose_message = importlib._init_module_attrs, importlib._verbose_message

    def log_and_init(spec: Any, *arguments: Any, **keywords: Any) -> Any:
        recorder.loading(spec)
        return init_module_attrs(spec, *arguments, **keywords)

    # `import` sends this message, for `python -v`, only after a module's code has run to its end.
    # A wrapper around that code would show in the tests' tracebacks.
    def log_and_tell(message: str, *arguments: Any, **keywords: Any) -> None:
        if message == "import {!r} # {!r}":
            recorder.loaded(arguments[0])
            runs.watch(arguments[0])
        verbose_message(message, *arguments, **keywords)

    importlib._init_module_attrs, importlib._verbose_message = log_and_init, log_and_tell
    for name in watched.intersection(sys.modules):  # A .pth file has imported these.
        recorder.loading(getattr(sys.modules[name], "__spec__", None))
        recorder.loaded(name)
    if os.environ.pop(OUTERMOST, None):
        recorder.log("outermost")
    atexit.register(recorder.end)


def _has_uncaught_exception() -> bool:
    # pytest keeps a test's exception here too, but that one never reached the first frame.
    frame = getattr(getattr(sys, "last_traceback", None), "tb_frame", None)
    if frame is None or frame.f_back:
        return False
    return frame.f_code.co_name in ("<module>", "_run_module_as_main")
