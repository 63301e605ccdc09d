"""Runs in each Python process of the tests, and logs its runs of pytest and unittest.

It also stops a known failure from failing pytest or unittest, as if the test were marked xfail. A
test script thus goes on to its later suites, and its exit status still shows whether it finished.
This module must run on Python 3.7 with the standard library alone.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

IN_TESTS = "WHEELGATE_IN_TESTS"
"""The environment variable that is set while pytest or unittest runs.

A test run that starts while it is set is ignored, since a test may expect that run to fail.
"""
_ONLY_LISTING = ("collectonly", "showfixtures", "show_fixtures_per_test")


def report_names(test: str) -> list[str]:
    """List a test's possible names in a JUnit report: `a.b.C::t`, `b.C::t` and `C::t`.

    PyTorch's test runner leaves the module out.
    """
    owner, _, name = test.partition("::")
    parts = owner.split(".")
    return [".".join(parts[start:]) + f"::{name}" for start in range(len(parts))]


class _PytestTests:
    """A pytest plugin that records which tests were selected, which ran and which failed."""

    def __init__(self, excuses: Callable[[str, bool], bool]) -> None:
        self.excuses = excuses
        self.selected: set[str] = set()
        self.ran: set[str] = set()
        self.unlistable: set[str] = set()
        """The tests that cannot be excused: they once crashed, timed out or failed in teardown."""

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    def pytest_collection_finish(self, session: Any) -> None:
        options = vars(session.config.option)
        if not any(map(options.get, _ONLY_LISTING)):
            self.selected.update(item.nodeid for item in session.items)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.selected.update(ids)

    vars(pytest_xdist_node_collection_finished)["pytest_impl"] = {"optionalhook": True}

    def pytest_runtest_logreport(self, report: Any) -> Iterator[None]:
        self.ran.add(report.nodeid)
        if report.outcome in ("failed", "rerun") and not _is_plain_failure(report):
            self.unlistable.add(report.nodeid)
        if report.failed and not hasattr(report, "wasxfail"):
            listable = report.nodeid not in self.unlistable
            if self.excuses(self._junit_name(report.nodeid), listable):
                # Cancel out the failure that pytest is about to count for its status and --maxfail.
                self.session.testsfailed -= 1
        yield

    vars(pytest_runtest_logreport)["pytest_impl"] = {"hookwrapper": True}

    def _junit_name(self, nodeid: str) -> str:
        address, bracket, parameters = nodeid.partition("[")
        file, *names = address.split("::")
        module = (file[:-3] if file.endswith(".py") else file).replace("/", ".")
        *owners, name = module, *names
        prefix = getattr(self.session.config.option, "junitprefix", None)
        return ".".join(filter(None, (prefix, *owners))) + f"::{name}{bracket}{parameters}"


class RunRecorder:
    """Patches pytest and unittest to log each top-level test run and to excuse known failures."""

    def __init__(self, log: Callable[[str, str], None], is_listed: Callable[[str], bool]) -> None:
        self.log, self.is_listed = log, is_listed
        self.in_tests = IN_TESTS in os.environ

    def watch(self, name: str) -> None:
        """If the module just imported is part of pytest or unittest, patch it to log test runs.

        The exit status is not enough, since a script that starts a test run may ignore it.
        """
        if self.in_tests:
            return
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
        """Call a test runner, and log that it began and whether it passed, unless it is nested."""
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
        if hasattr(result, "wasSuccessful") and not result.wasSuccessful():
            self._excuse_unittests(result)
        if _has_passed(result):
            self.log("passed", number)
        return result

    def _run_pytest(self, run: Any, config: Any, doit: Any) -> Any:
        if self.in_tests:
            return run(config, doit)
        config.pluginmanager.register(tests := _PytestTests(self._excuses))
        try:
            return self._run(run, config, doit)
        finally:
            self.log("selected", "\n".join(tests.selected))
            self.log("ran", "\n".join(tests.ran))

    def _prepare(self, prepare: Any, *arguments: Any, **keywords: Any) -> Any:
        """Call pytest's setup, and log a failed run if it raises, as on a bad option."""
        try:
            return prepare(*arguments, **keywords)
        except Exception:
            if not self.in_tests:
                self.log("began", os.urandom(8).hex())
            raise

    def _excuses(self, test: str, listable: bool) -> bool:
        """Log a failed test, and return whether it is excused as a known failure."""
        self.log("listable" if listable else "unlistable", test)
        return listable and any(map(self.is_listed, report_names(test)))

    def _excuse_unittests(self, result: Any) -> None:
        """Make unittest's result succeed if every one of its failures is a known one."""

        def failures() -> list[Any]:
            return [*getattr(result, "failures", ()), *getattr(result, "errors", ())]

        excused, stopped = [], getattr(result, "shouldStop", False)
        for test, _ in failures():
            # As in "pkg.Class.test_a (subtest)", or for a fixture "setUpClass (pkg.Class)".
            address, space, subtest = test.id().partition(" ")
            owner, _, name = address.rpartition(".")
            listable = bool(owner) and not stopped and not owner.startswith("unittest.")
            excused.append(self._excuses(f"{owner}::{name}{space}{subtest}", listable))
        if excused and all(excused):
            # The result may serve a further run.
            result.wasSuccessful = lambda: (
                len(failures()) == len(excused) and not result.unexpectedSuccesses
            )


def _is_plain_failure(report: Any) -> bool:
    """Whether pytest reports a failure in a test or its setup, other than a time-out.

    Only those can be excused. A failed teardown may be of a fixture that other tests share, and a
    crashed worker's report has no phase.
    """
    return report.when in ("setup", "call") and "Failed: Timeout" not in str(report.longrepr)


def _has_passed(result: Any) -> bool:
    """Whether a pytest exit status or unittest result is a success. Status 5 (no tests) is one."""
    if isinstance(result, int):
        return result in (0, 5)
    return not hasattr(result, "wasSuccessful") or bool(result.wasSuccessful())
