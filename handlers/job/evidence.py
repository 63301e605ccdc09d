"""The `wheelgate evidence` command, which records tests after they have run."""

import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.wheels.evidence import combine
from bot.wheels.install_report import Installation, parse_install_report
from handlers.job.actions import warn
from handlers.job.distributions import read_environment
from handlers.job.evidence_file import EvidenceFile, add_shared_arguments
from handlers.job.junit_files import short, with_reports
from handlers.job.main import add_repeatable

MAX_INSTALL_REPORT = 64 * MIB


def add_arguments(parser: ArgumentParser) -> None:
    add_shared_arguments(parser)
    add = parser.add_argument
    add_repeatable(parser, "--install-report FILE", "The file from pip install --report.")
    add(
        "--environment",
        metavar="PYTHON",
        help="In place of a report: the interpreter that ran the tests. Its files are hashed.",
    )
    add("more", nargs="*", default=[], metavar="GLOB", help="More JUnit files.")


def evidence(
    *,
    install_report: list[str],
    environment: str | None,
    junit: list[str],
    optional_junit: list[str],
    more: list[str],
    **labels: Any,
) -> None:
    """In a test job: record tests that `wheelgate test` cannot wrap, after they ran.

    It cannot show their exit status, or where they imported from. Run it even if they failed. A
    --junit report that is absent or holds no test gets a warning here, and blocks the release. One
    that is unreadable counts as a failure and gives exit status 2, and the evidence is still
    written.
    """
    if bool(install_report) == (environment is not None):
        raise BadInput(
            "Give either --environment PYTHON or --install-report FILE to show what was "
            f"installed. {'Both are' if install_report else 'Neither is'} given."
        )
    file = EvidenceFile(environment, **labels)
    _warn_of_expanded_glob(optional_junit, more)
    faults: list[BadInput] = []
    try:
        found = [_installation(Path(name)) for name in install_report]
        found += [] if environment is None else [read_environment(environment, warn)]
    except BadInput as error:
        # One unreadable report leaves the installs unknown, so the other reports prove nothing.
        faults, found = [error], []
    result = file.blank.replace(
        interpreters=tuple(dict.fromkeys(item.interpreter for item in found if item.interpreter)),
        installed=tuple(dict.fromkeys(package for item in found for package in item.installed)),
        installs_unknown=bool(faults),
        shadow="WHEELGATE_SHADOW" in os.environ,  # The Action sets it in shadow mode.
    )
    counted = {report.stamp for report in (file.read() or file.blank).reports if report.stamp}
    # After a shell has expanded a glob, nothing tells the suites apart.
    suites = [[*junit, *more]] if more else [[pattern] for pattern in junit]
    result = with_reports(result, suites, optional_junit, counted, faults)
    whole = file.update(lambda earlier: combine(earlier, result))
    if faults:
        raise faults[0]
    print(f"Wrote {file.summary(whole)}")


def _warn_of_expanded_glob(optional: list[str], more: list[str]) -> None:
    """Warn if the shell seems to have expanded an unquoted --optional-junit glob.

    All its files but the first then arrive as positional arguments, which count as required.
    """
    files = filter(os.path.isfile, set(optional).difference(more))
    folders = {Path(name).parent for name in files}
    if name := next((name for name in more if Path(name).parent in folders), None):
        warn(
            f"{short(name)} follows no flag, so it counts as --junit. If it is from a glob of "
            "--optional-junit, put that glob in quotes."
        )


def _installation(path: Path) -> Installation:
    if not os.path.exists(path):  # noqa: PTH110
        warn(f"{path} does not exist, so no install is on record.")
        return Installation()
    return parse_install_report(read_text(path, MAX_INSTALL_REPORT), str(path))
