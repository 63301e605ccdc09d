"""wheelgate evidence"""

import glob
import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from bot.errors import BadInput
from bot.files import MIB, read_text
from bot.wheels.evidence import ARTIFACT_PREFIX, Evidence
from bot.wheels.install_report import Installation, parse_install_report
from bot.wheels.junit import parse_junit
from bot.wheels.manifest import label
from bot.wheels.tries import MergedResults, ParsedReport, TextStore, merge_tries
from handlers.cli.distributions import read_environment
from handlers.cli.job import current_job, parse_axes, set_outputs, write_file

MAX_INSTALL_REPORT = 64 * MIB
MAX_JUNIT_BYTES = 512 * MIB
MAX_JUNIT_FILES = 5000


def evidence(
    platform: Annotated[str, typer.Option(help="The cell's platform, such as linux.")],
    python: Annotated[str, typer.Option(help="The cell's Python, such as 3.12.")],
    ref: Annotated[str, typer.Option(help="The PyTorch ref that was built.")],
    family: Annotated[str, typer.Option(help="The family that this job tested.")],
    out: Annotated[Path, typer.Option(help="Where to write the evidence.")],
    install_report: Annotated[
        list[Path] | None,
        typer.Option(help="The file from pip install --report. It can be repeated."),
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(
            metavar="PYTHON",
            help="In place of a report: the interpreter that ran the tests. Its files are hashed.",
        ),
    ] = None,
    axis: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="A value of this leg, such as shard=2. It can be repeated."
        ),
    ] = None,
    junit: Annotated[
        list[str] | None, typer.Option(help="JUnit files, as a glob. It can be repeated.")
    ] = None,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="[GLOB]...", help="More JUnit files.")
    ] = None,
) -> None:
    """In a test job: pack what was installed and how the tests went.

    Run it even if the tests failed. It puts evidence_artifact in GITHUB_OUTPUT: upload the file
    as an artifact of that name. A report that is absent gets a warning. One that is unreadable
    counts as a failure and gives exit status 2, and the evidence is still written.
    """
    if bool(install_report) == (environment is not None):
        raise BadInput(
            "Give either --environment PYTHON or --install-report FILE to show what was "
            f"installed. {'Both are' if install_report else 'Neither is'} given."
        )
    job, axes = current_job(), parse_axes(axis or [])
    faults: list[BadInput] = []
    try:
        found = [_installation(path) for path in install_report or ()]
        found += [] if environment is None else [read_environment(environment, _warn)]
    except BadInput as error:
        # What an unreadable report installed is unknown, so the others prove nothing.
        faults, found = [error], []
    results = _results([*(junit or []), *(more or [])], faults)
    packed = Evidence(
        **job,
        platform=platform,
        python=python,
        ref=ref,
        family=family,
        axes=axes,
        interpreters=tuple(dict.fromkeys(one.interpreter for one in found if one.interpreter)),
        installed=tuple(dict.fromkeys(each for one in found for each in one.installed)),
        reports=results.reports,
        failures=results.failures,
        flaky_tests=results.flaky_tests,
        flaky=results.flaky,
    )
    write_file(out, packed.model_dump_json(indent=2) + "\n")
    leg = label(platform, python, ref, family, *map("=".join, axes.items()))
    set_outputs({"evidence_artifact": f"{ARTIFACT_PREFIX}-{leg}-{job['run_attempt']}"})
    if faults:
        raise faults[0]
    reports, flaky = packed.reports, f", {packed.flaky_tests} flaky" if packed.flaky_tests else ""
    typer.echo(
        f"Wrote {out}: {len(packed.installed)} packages, {sum(r.tests for r in reports)} tests, "
        f"{sum(r.failed for r in reports)} failed, {sum(r.skipped for r in reports)} skipped"
        f"{flaky}."
    )


def _warn(message: str) -> None:
    typer.echo(f"wheelgate: {message}", err=True)


def _installation(path: Path) -> Installation:
    if not os.path.exists(path):  # noqa: PTH110
        _warn(f"{path} does not exist, so no install is on record.")
        return Installation()
    return parse_install_report(read_text(path, MAX_INSTALL_REPORT), str(path))


def _results(patterns: list[str], faults: list[BadInput]) -> MergedResults:
    paths = _matching(patterns)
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
        for path in paths:
            name = path.as_posix()[-200:].encode(errors="replace").decode()
            try:
                reports.append(_read_junit(path, name, texts, cases))
            except BadInput as fault:
                reports.append(unreadable(name, fault))
            cases += len(reports[-1].tries) + len(reports[-1].faults)
        return merge_tries(reports, texts)


def _matching(patterns: list[str]) -> list[Path]:
    """Each file once, however many patterns name it."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        # Path.glob takes no absolute pattern, and a name may itself hold brackets.
        names = [pattern, *glob.iglob(pattern, recursive=True)]  # noqa: PTH207
        # Path.is_file raises for a name that is too long, or in a folder that is closed.
        files = [Path(name) for name in names if os.path.isfile(name)]  # noqa: PTH113
        if not files:
            _warn(f"no JUnit file matches {pattern}.")
        found |= {path.resolve(): path for path in files}
    return sorted(found.values())


def _read_junit(path: Path, name: str, texts: TextStore, cases_so_far: int) -> ParsedReport:
    try:
        if path.stat().st_size > MAX_JUNIT_BYTES:
            raise BadInput(f"{name} is larger than the limit of {MAX_JUNIT_BYTES // MIB} MiB.")
        with path.open("rb") as file:
            return parse_junit(file, name, str(path.resolve().parent), texts, cases_so_far)
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from None
