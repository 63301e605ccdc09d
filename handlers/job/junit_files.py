"""Finding a job's JUnit files, and reading them into one result."""

import glob
import os
import tempfile
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from bot.errors import BadInput
from bot.files import MIB
from bot.wheels.evidence import NAMED_MODULES, Evidence, JUnitReport
from bot.wheels.junit import parse_junit
from bot.wheels.known_failures import Listing
from bot.wheels.report_model import ParsedReport, TextStore
from bot.wheels.tries import MergedResults, merge_tries
from handlers.job.actions import warn

MAX_JUNIT_BYTES = 512 * MIB
MAX_JUNIT_FILES = 5000


def with_reports(
    evidence: Evidence,
    suites: Sequence[Sequence[str]],
    optional: Sequence[str],
    stale: Collection[str],
    faults: list[BadInput],
    listing: Listing | None = None,
) -> Evidence:
    """Return a test command's evidence with the results of its JUnit files added.

    `suites` has the globs of each test suite's required files, and `optional` those of optional
    files. A file whose `stamp()` is in `stale` is old, and is ignored. An unreadable file counts as
    a failed test, and its error is appended to `faults`. `listing` matches the known failures.
    """
    files, missing = _find_reports(list(chain(*suites)), optional, stale)
    results = _results(files, faults, listing)
    for report in results.reports:
        if report.lacks_cases:
            warn(f"{report.name} holds no test. If that is right, give it as --optional-junit.")
    failed = results.failed_runs if suites or optional else None
    reported = {"reported_failed_runs": failed, "reported_pytest_runs": results.pytest_runs}
    return evidence.replace(
        reports=results.reports,
        commands=tuple(call.replace(**reported) for call in evidence.commands),
        skipped_suites=tuple(chain(*(_if_skipped(suite, results.reports) for suite in suites))),
        missing_reports=tuple(map(short, missing)),
        failures=results.failures,
        listed_passes=dict(listing.passes) if listing else {},
        flaky_tests=results.flaky_tests,
        flaky=results.flaky,
        skipped_modules=len(results.skipped_modules),
        skipped_module_names=tuple(results.skipped_modules[:NAMED_MODULES]),
    )


def _if_skipped(suite: Sequence[str], reports: Sequence[JUnitReport]) -> list[str]:
    """Return `[name of a required report]` if a suite skipped all its tests, and else `[]`."""
    names = {short(path.as_posix()) for pattern in suite for path in _matching(pattern)}
    own = [report for report in reports if report.name in names]
    if any(
        report.tests > report.skipped + len(report.known) or (report.cases or 0) > report.tests
        for report in own
    ):
        return []  # A case that does not count here has run again in another report.
    return [report.name for report in own if report.tests and not report.optional][:1]


def _find_reports(
    required: Sequence[str], optional: Sequence[str], stale: Collection[str]
) -> tuple[dict[Path, bool], list[str]]:
    """Find the JUnit files that match the required and optional globs.

    Return a map from each file to whether it is optional, and the required globs that found no
    file. Files whose `stamp()` is in `stale` are ignored. If several globs match a file, the one
    with the fewest matches decides whether it is optional, and a required glob wins a tie.
    """
    matches = [(_matching(pattern), False, pattern) for pattern in dict.fromkeys(required)]
    matches += [(_matching(pattern), True, pattern) for pattern in optional]
    found: dict[Path, tuple[Path, bool]] = {}
    missing = []
    for paths, is_optional, pattern in sorted(matches, key=lambda match: len(match[0])):
        fresh = [path for path in paths if stamp(path) not in stale]
        for path in fresh:
            found.setdefault(path.resolve(), (path, is_optional))
        if not fresh and not is_optional:
            missing.append(pattern)
            which = " that is new" if paths else ""
            warn(f"no JUnit file{which} matches {short(pattern)}.")
    return dict(found.values()), missing


def stamps(patterns: Iterable[str]) -> set[str]:
    """Fingerprint the files that match the globs now, to tell later which were written since."""
    return {stamp(path) for pattern in patterns for path in _matching(pattern)}


def stamp(path: Path) -> str:
    """Return a file's inode, size and mtime as text. A write changes it, and a rename does not."""
    try:
        status = path.stat()
    except OSError:
        return uuid.uuid4().hex  # Reading it will say what is wrong.
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}"


def short(name: str) -> str:
    """Keep the last 200 characters of a name, and make them valid UTF-8."""
    return name[-200:].encode(errors="replace").decode()


def _matching(pattern: str) -> list[Path]:
    # Path.glob takes no absolute pattern, and a name may itself hold brackets.
    names = [pattern, *glob.iglob(pattern, recursive=True)]  # noqa: PTH207
    # Path.is_file raises for a name that is too long, or in a folder that is closed.
    return sorted({Path(name) for name in names if os.path.isfile(name)})  # noqa: PTH113


def _results(
    paths: Mapping[Path, bool], faults: list[BadInput], listing: Listing | None
) -> MergedResults:
    """Parse JUnit files and merge their results. `paths` maps each to whether it is optional."""
    with tempfile.SpooledTemporaryFile(4 * MIB) as scratch:
        texts, reports, cases = TextStore(scratch), [], 0

        def unreadable(name: str, error: BadInput) -> ParsedReport:
            faults.append(error)
            text = texts.add(name, str(error).encode(errors="replace").decode())
            return ParsedReport(name, "", text, faults=[(text, 1)])

        if len(paths) > MAX_JUNIT_FILES:
            limit = f"more than the limit of {MAX_JUNIT_FILES}"
            error = BadInput(f"--junit matches {len(paths)} files, {limit}.")
            return merge_tries([unreadable("--junit", error)], texts)
        now = {folder: _time_in(folder) for folder in {path.parent for path in paths}}
        for path, optional in sorted(paths.items()):
            name, as_read = short(path.as_posix()), stamp(path)
            try:
                report = _read_junit(path, name, texts, cases)
            except BadInput as fault:
                report = unreadable(name, fault)
            report.optional, report.stamp = optional, as_read
            report.age_seconds = _age(path, now[path.parent])
            reports.append(report)
            cases += len(report.tries) + len(report.faults)
        return merge_tries(reports, texts, listing)


def _time_in(folder: Path) -> float:
    """Return the current time by the clock of a folder's file system, which may be a remote one."""
    probe = folder / f".wheelgate-{uuid.uuid4().hex}"
    try:
        probe.touch(exist_ok=False)
        now = probe.stat().st_mtime
        probe.unlink()
    except OSError:
        return time.time()
    return now


def _age(path: Path, now: float) -> int | None:
    try:
        return max(int(now - path.stat().st_mtime), 0)
    except OSError:
        return None


def _read_junit(path: Path, name: str, texts: TextStore, cases_so_far: int) -> ParsedReport:
    try:
        if path.stat().st_size > MAX_JUNIT_BYTES:
            raise BadInput(f"{name} is larger than the limit of {MAX_JUNIT_BYTES // MIB} MiB.")
        with path.open("rb") as file:
            return parse_junit(file, name, str(path.resolve().parent), texts, cases_so_far)
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from None
