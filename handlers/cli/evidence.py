"""wheelgate evidence"""

import glob
import os
from pathlib import Path
from typing import Annotated

import typer

from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.wheels.evidence import ARTIFACT_PREFIX, Evidence, FailedTest, Installed, JUnitReport
from bot.wheels.manifest import label
from bot.wheels.reports import MAX_FAILURES, MAX_TEXT, parse_install_report, parse_junit
from handlers.cli.job import current_job, set_outputs, write_file

MAX_INSTALL_REPORT = 64 * MIB
MAX_JUNIT_BYTES = 512 * MIB
MAX_JUNIT_FILES = 5000


def evidence(
    install_report: Annotated[
        list[Path], typer.Option(help="The file from pip install --report. It can be repeated.")
    ],
    platform: Annotated[str, typer.Option(help="The cell's platform, such as linux.")],
    python: Annotated[str, typer.Option(help="The cell's Python, such as 3.12.")],
    ref: Annotated[str, typer.Option(help="The PyTorch ref that was built.")],
    family: Annotated[str, typer.Option(help="The family that this job tested.")],
    out: Annotated[Path, typer.Option(help="Where to write the evidence.")],
    junit: Annotated[
        list[str] | None, typer.Option(help="JUnit files, as a glob. It can be repeated.")
    ] = None,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="[GLOB]...", help="More JUnit files.")
    ] = None,
) -> None:
    """In a test job: pack what pip installed and how the tests went.

    Run it even if the tests failed. It puts evidence_artifact in GITHUB_OUTPUT: upload the file
    as an artifact of that name. A report that is absent gets a warning. One that is unreadable
    counts as a failure and gives exit status 2, and the evidence is still written.
    """
    job = current_job()
    faults: list[BadInput] = []
    found = [_installed(path, faults) for path in install_report]
    # What an unreadable report installed is unknown, so the others prove nothing.
    installed = () if faults else tuple(dict.fromkeys(each for one in found for each in one))
    reports, failures = _results([*(junit or []), *(more or [])], faults)
    packed = Evidence(
        **job,
        platform=platform,
        python=python,
        ref=ref,
        family=family,
        installed=installed,
        reports=tuple(reports),
        failures=tuple(failures),
    )
    write_file(out, packed.model_dump_json(indent=2) + "\n")
    target = label(platform, python, ref, family)
    set_outputs({"evidence_artifact": f"{ARTIFACT_PREFIX}-{target}-{job['run_attempt']}"})
    if faults:
        raise faults[0]
    typer.echo(
        f"Wrote {out}: {len(installed)} packages, {sum(r.tests for r in reports)} tests, "
        f"{sum(r.failed for r in reports)} failed, {sum(r.skipped for r in reports)} skipped."
    )


def _installed(path: Path, faults: list[BadInput]) -> tuple[Installed, ...]:
    if not os.path.exists(path):  # noqa: PTH110
        typer.echo(f"wheelgate: {path} does not exist, so no install is on record.", err=True)
        return ()
    try:
        return parse_install_report(read_text(path, MAX_INSTALL_REPORT), str(path))
    except BadInput as error:
        faults.append(error)
        return ()


def _results(
    patterns: list[str], faults: list[BadInput]
) -> tuple[list[JUnitReport], list[FailedTest]]:
    reports, failures = [], []

    def unreadable(name: str, error: BadInput) -> None:
        faults.append(error)
        reports.append(JUnitReport(name=name, tests=0, failed=1, skipped=0))
        failures.append(FailedTest(name=name, message=str(error)[:MAX_TEXT]))

    paths = _matching(patterns)
    if len(paths) > MAX_JUNIT_FILES:
        limit = f"more than the limit of {MAX_JUNIT_FILES}"
        unreadable("--junit", BadInput(f"--junit matches {len(paths)} files, {limit}."))
        return reports, failures
    for path in paths:
        name = path.as_posix()[-200:].encode(errors="replace").decode()
        try:
            report, failed = _read_junit(path, name)
        except BadInput as error:
            unreadable(name, error)
        else:
            reports.append(report)
            failures += failed
        del failures[MAX_FAILURES:]
    return reports, failures


def _matching(patterns: list[str]) -> list[Path]:
    """Each file once, however many patterns name it."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        # Path.glob takes no absolute pattern, and a name may itself hold brackets.
        names = [pattern, *glob.iglob(pattern, recursive=True)]  # noqa: PTH207
        # Path.is_file raises for a name that is too long, or in a folder that is closed.
        files = [Path(name) for name in names if os.path.isfile(name)]  # noqa: PTH113
        if not files:
            typer.echo(f"wheelgate: no JUnit file matches {pattern}.", err=True)
        found |= {path.resolve(): path for path in files}
    return sorted(found.values())


def _read_junit(path: Path, name: str) -> tuple[JUnitReport, list[FailedTest]]:
    try:
        if path.stat().st_size > MAX_JUNIT_BYTES:
            raise BadInput(f"{name} is larger than the limit of {MAX_JUNIT_BYTES // MIB} MiB.")
        with path.open("rb") as file:
            return parse_junit(file, name)
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from None
