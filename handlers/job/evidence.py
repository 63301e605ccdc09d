"""wheelgate evidence"""

import glob
import os
import tempfile
import time
import uuid
from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.wheels.evidence import ARTIFACT_PREFIX, Evidence
from bot.wheels.install_report import Installation, parse_install_report
from bot.wheels.junit import parse_junit
from bot.wheels.manifest import label
from bot.wheels.tries import MAX_FAILURES, MergedResults, ParsedReport, TextStore, merge_tries
from bot.words import count
from handlers.job.actions import RecordPlace, current_job, parse_axes, set_outputs, warn, write_file
from handlers.job.distributions import read_environment
from handlers.job.earlier_evidence import EarlierCall, earlier_call

MAX_INSTALL_REPORT = 64 * MIB
MAX_JUNIT_BYTES = 512 * MIB
MAX_JUNIT_FILES = 5000
NAMED_MODULES = 3


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--platform", required=True, help="The cell's platform, such as linux.")
    add("--python", required=True, help="The cell's Python, such as 3.12.")
    add("--ref", required=True, help="The ref that was built.")
    add("--family", required=True, help="The family that this job tested.")
    add(
        "--axis",
        action="append",
        metavar="NAME=VALUE",
        help="A value of this cell or leg, such as shard=2. May be repeated.",
    )
    add("--out", help="The evidence's file, or a folder/. By default the Action's folder.")
    add(
        "--install-report",
        action="append",
        type=Path,
        metavar="FILE",
        help="The file from pip install --report. May be repeated.",
    )
    add(
        "--environment",
        metavar="PYTHON",
        help="In place of a report: the interpreter that ran the tests. Its files are hashed.",
    )
    add(
        "--junit",
        action="append",
        metavar="GLOB",
        help="JUnit files that must hold tests. May be repeated.",
    )
    add(
        "--optional-junit",
        action="append",
        metavar="GLOB",
        help="The same for files that may be absent or hold no test, as of retries.",
    )
    add("more", nargs="*", default=[], metavar="GLOB", help="More JUnit files.")


def evidence(
    *,
    platform: str,
    python: str,
    ref: str,
    family: str,
    axis: list[str] | None,
    out: str | None,
    install_report: list[Path] | None,
    environment: str | None,
    junit: list[str] | None,
    optional_junit: list[str] | None,
    more: list[str],
) -> None:
    """In a test job: pack what was installed and how the tests went.

    Run it even if the tests failed. It puts evidence_artifact in GITHUB_OUTPUT: upload the file
    as an artifact of that name. A --junit report that is absent or holds no test gets a warning
    here, and blocks the release. One that is unreadable counts as a failure and gives exit
    status 2, and the evidence is still written.
    """
    if bool(install_report) == (environment is not None):
        raise BadInput(
            "Give either --environment PYTHON or --install-report FILE to show what was "
            f"installed. {'Both are' if install_report else 'Neither is'} given."
        )
    job, axes = current_job(), parse_axes(axis or [])
    leg = label(platform, python, ref, family, *map("=".join, axes.items()))
    file = RecordPlace(out, "--out").file(f"{ARTIFACT_PREFIX}-{leg}")
    required = [*(junit or []), *more]
    _warn_of_expanded_glob(optional_junit or [], more)
    faults: list[BadInput] = []
    try:
        found = [_installation(path) for path in install_report or ()]
        found += [] if environment is None else [read_environment(environment, warn)]
    except BadInput as error:
        # What an unreadable report installed is unknown, so the others prove nothing.
        faults, found = [error], []
    labels: dict[str, Any] = {"platform": platform, "python": python, "ref": ref, "family": family}
    labels["axes"] = axes
    if earlier := earlier_call(file, {**job, **labels}):
        warn(f"this job has written {file} before, so the reports of that call count too.")
    earlier = earlier or EarlierCall()
    files, missing = _find_reports(
        [*required, *earlier.missing], optional_junit or [], earlier.files
    )
    results = _results(files, faults)
    packed = Evidence(
        **job,
        **labels,
        interpreters=tuple(dict.fromkeys(one.interpreter for one in found if one.interpreter)),
        installed=tuple(dict.fromkeys(each for one in found for each in one.installed)),
        reports=results.reports + earlier.lost,
        missing_reports=tuple(missing),
        failures=tuple(dict.fromkeys(earlier.failures + results.failures))[:MAX_FAILURES],
        flaky_tests=results.flaky_tests,
        flaky=results.flaky,
        skipped_modules=len(results.skipped_modules),
        skipped_module_names=tuple(results.skipped_modules[:NAMED_MODULES]),
    )
    write_file(file, packed.to_json())
    set_outputs({"evidence_artifact": f"{ARTIFACT_PREFIX}-{leg}-{job['run_attempt']}"})
    for report in packed.reports:
        if report.lacks_cases:
            warn(f"{report.name} holds no test. If that is right, give it as --optional-junit.")
    if faults:
        raise faults[0]
    reports, flaky = packed.reports, f", {packed.flaky_tests} flaky" if packed.flaky_tests else ""
    print(
        f"Wrote {file}: {count(len(packed.installed), 'package')}, "
        f"{count(sum(r.tests for r in reports), 'test')}, "
        f"{sum(r.failed for r in reports)} failed, {sum(r.skipped for r in reports)} skipped"
        f"{flaky}."
    )


def _warn_of_expanded_glob(optional: list[str], more: list[str]) -> None:
    """A shell gives the flag only a glob's first file. The others arrive as required ones."""
    files = filter(os.path.isfile, set(optional).difference(more))
    folders = {Path(name).parent for name in files}
    if name := next((name for name in more if Path(name).parent in folders), None):
        warn(
            f"{_short(name)} follows no flag, so it counts as --junit. If it is from a glob of "
            "--optional-junit, put that glob in quotes."
        )


def _installation(path: Path) -> Installation:
    if not os.path.exists(path):  # noqa: PTH110
        warn(f"{path} does not exist, so no install is on record.")
        return Installation()
    return parse_install_report(read_text(path, MAX_INSTALL_REPORT), str(path))


def _results(paths: Mapping[Path, bool], faults: list[BadInput]) -> MergedResults:
    """`paths` tells of each file whether it is optional."""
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
            name = _short(path.as_posix())
            try:
                reports.append(_read_junit(path, name, texts, cases))
            except BadInput as fault:
                reports.append(unreadable(name, fault))
            reports[-1].optional, reports[-1].age_seconds = optional, _age(path, now[path.parent])
            cases += len(reports[-1].tries) + len(reports[-1].faults)
        return merge_tries(reports, texts)


def _find_reports(
    required: list[str], optional: list[str], earlier: Mapping[Path, bool]
) -> tuple[dict[Path, bool], list[str]]:
    """Each file once, with whether it is optional, and the required patterns that match nothing.

    Of several patterns that match a file, the narrowest decides, and among equals a required one.
    """
    matches = [(_matching(each), False, each) for each in dict.fromkeys(required)]
    missing = [_short(pattern) for paths, _, pattern in matches if not paths]
    for pattern in missing:
        warn(f"no JUnit file matches {pattern}.")
    matches += [(_matching(each), True, each) for each in optional]
    found: dict[Path, tuple[Path, bool]] = {}
    for paths, is_optional, _ in sorted(matches, key=lambda each: len(each[0])):
        for path in paths:
            found.setdefault(path.resolve(), (path, is_optional))
    for path, is_optional in earlier.items():
        found.setdefault(path.resolve(), (path, is_optional))
    return dict(found.values()), missing


def _matching(pattern: str) -> list[Path]:
    # Path.glob takes no absolute pattern, and a name may itself hold brackets.
    names = [pattern, *glob.iglob(pattern, recursive=True)]  # noqa: PTH207
    # Path.is_file raises for a name that is too long, or in a folder that is closed.
    return sorted({Path(name) for name in names if os.path.isfile(name)})  # noqa: PTH113


def _short(name: str) -> str:
    return name[-200:].encode(errors="replace").decode()


def _time_in(folder: Path) -> float:
    """The time by the clock that dates a folder's files, which on a share is the server's."""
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
