"""Runs at the start of each Python process of the tests, and logs its imports and test runs.

It must run on Python 3.7 with the standard library alone. It writes each line at once, to a file
for each process id, so that a crash or a fork loses nothing.
"""

# It imports only what Python has loaded by now, and pathlib is not among that.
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
"""Set for the command. A Python process removes it, so those that it starts do not have it."""
IN_TESTS = "WHEELGATE_IN_TESTS"
"""Set while a test runner runs. A run within that one may well be meant to fail."""
_ONLY_LISTING = ("collectonly", "showfixtures", "show_fixtures_per_test")


class _PytestTests:
    """A pytest plugin that notes which tests a run meant to run, and which it did."""

    def __init__(self) -> None:
        self.selected: set[str] = set()
        self.ran: set[str] = set()

    def pytest_collection_finish(self, session: Any) -> None:
        options = vars(session.config.option)
        if not any(map(options.get, _ONLY_LISTING)):
            self.selected.update(item.nodeid for item in session.items)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.selected.update(ids)

    vars(pytest_xdist_node_collection_finished)["pytest_impl"] = {"optionalhook": True}

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.ran.add(report.nodeid)


class _Recorder:
    def __init__(self, folder: str, watched: set[str]) -> None:
        self.folder, self.watched = folder, watched
        # Tests may replace these with mocks.
        self.getpid, self.version = os.getpid, "{}.{}".format(*sys.version_info)
        self.prefixes = (os.path.join(sys.prefix, ""), os.path.join(sys.base_prefix, ""))
        self.roots: set[tuple[str, str]] = set()
        """The top-level name of each watched module, with the folder that it was found in."""
        self.unfinished: dict[str, str] = {}
        """The file of each logged module that has not finished loading."""
        self.in_tests = IN_TESTS in os.environ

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

    def watch_runner(self, name: str) -> None:
        """Have a newly imported test runner log its runs, since a script may drop their status."""
        module: Any = sys.modules.get(name)
        if name == "unittest.suite":
            run_suite = module.TestSuite.run
            module.TestSuite.run = lambda *args, **more: self._run(run_suite, *args, **more)
        elif name == "_pytest.main":
            run_session = module.wrap_session
            module.wrap_session = lambda config, doit: self._run_pytest(run_session, config, doit)
        elif name == "_pytest.config":
            prepare = module._prepareconfig
            module._prepareconfig = lambda *args, **more: self._prepare(prepare, *args, **more)

    def _run(self, run: Any, *arguments: Any, **keywords: Any) -> Any:
        """Log an outermost run as it begins, and again if it passes."""
        if self.in_tests:
            return run(*arguments, **keywords)
        number = os.urandom(8).hex()
        self.log("began", number)
        self.in_tests, os.environ[IN_TESTS] = True, "1"
        try:
            result = run(*arguments, **keywords)
        finally:
            self.in_tests = False
            os.environ.pop(IN_TESTS, None)
        if _has_passed(result):
            self.log("passed", number)
        return result

    def _run_pytest(self, run: Any, config: Any, doit: Any) -> Any:
        if self.in_tests:
            return run(config, doit)
        config.pluginmanager.register(tests := _PytestTests())
        try:
            return self._run(run, config, doit)
        finally:
            self.log("selected", "\n".join(tests.selected))
            self.log("ran", "\n".join(tests.ran))

    def _prepare(self, prepare: Any, *arguments: Any, **keywords: Any) -> Any:
        """A wrong option or a broken conftest.py ends pytest before its run begins."""
        try:
            return prepare(*arguments, **keywords)
        except Exception:
            if not self.in_tests:
                self.log("began", os.urandom(8).hex())
            raise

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


def start(folder: str, watched: set[str]) -> None:
    """Log the modules that `watched` names. `NAME.*` stands for each child of a package.

    A submodule is logged if it comes from another copy of its package. Any other top-level module
    is logged if it lies outside Python's own folders, as in a checkout.
    """
    recorder = _Recorder(folder, watched)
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
            if not recorder.in_tests:
                recorder.watch_runner(arguments[0])
        verbose_message(message, *arguments, **keywords)

    importlib._init_module_attrs, importlib._verbose_message = log_and_init, log_and_tell
    for name in watched.intersection(sys.modules):  # A .pth file has imported these.
        recorder.loading(getattr(sys.modules[name], "__spec__", None))
        recorder.loaded(name)
    if os.environ.pop(OUTERMOST, None):
        recorder.log("outermost")
    atexit.register(recorder.end)


def _has_passed(result: Any) -> bool:
    """Judge pytest's exit status, of which 5 means no test, or unittest's result."""
    if isinstance(result, int):
        return result in (0, 5)
    return not hasattr(result, "wasSuccessful") or bool(result.wasSuccessful())


def _has_uncaught_exception() -> bool:
    # pytest keeps a test's exception here too, but that one never reached the first frame.
    frame = getattr(getattr(sys, "last_traceback", None), "tb_frame", None)
    if frame is None or frame.f_back:
        return False
    return frame.f_code.co_name in ("<module>", "_run_module_as_main")
