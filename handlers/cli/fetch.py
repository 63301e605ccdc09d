"""The `wheelgate fetch` command, which downloads and verifies the files of one promotion."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from packaging.utils import canonicalize_name

from bot import words
from bot.errors import BadInput, Refused, suggest
from bot.index import pypi
from bot.index.download import Check, download
from bot.index.readers import check_plain, open_reader
from bot.wheels.metadata import project_of
from bot.wheels.pypi.projects import UploadLimits, without_variants
from bot.wheels.receipt import Receipt, ReleasedFile


def fetch(
    receipt: Annotated[str, typer.Argument(metavar="RECEIPT", help="The promotion's id.")],
    source: Annotated[
        str,
        typer.Option(
            "--from", metavar="STORE_OR_URL", help="The channel's release or release_url."
        ),
    ],
    folder: Annotated[
        Path, typer.Option("--to", metavar="DIR", help="A folder that holds nothing else.")
    ],
    projects: Annotated[
        list[str] | None,
        typer.Option("--project", metavar="NAME", help="Only its files. May be repeated."),
    ] = None,
    check: Annotated[
        Literal["pypi"] | None, typer.Option(help="Refuse all that PyPI would refuse.")
    ] = None,
    index: Annotated[
        str | None,
        typer.Option(metavar="URL", help="PyPI's simple index, to check against what it has."),
    ] = None,
    file_limit: Annotated[
        int | None, typer.Option(metavar="MIB", min=1, help="If PyPI has raised it from 100.")
    ] = None,
    project_limit: Annotated[
        int | None, typer.Option(metavar="GIB", min=1, help="If PyPI has raised it from 10.")
    ] = None,
) -> None:
    """Download exactly one promotion's files, and check each against its receipt.

    It refuses if the promotion is unfinished, yanked or removed, its run is discarded, or a channel
    that it passed through is on hold. The folder gets every file or none. The output suits
    `sha256sum -c`.
    """
    if not check and (index is not None or file_limit or project_limit):
        raise BadInput("--index, --file-limit and --project-limit need --check pypi.")
    usual = UploadLimits()
    limits = UploadLimits(file_limit or usual.file_mib, project_limit or usual.project_gib)
    checking = _pypi_check(index, limits) if check else None
    choose = partial(_project_files, projects, for_pypi=bool(check)) if projects else None
    files = download(open_reader(source), receipt, folder, checking, choose)
    for path, file in files.items():
        typer.echo(f"{file.sha256}  {path}")
    note = partial(typer.echo, err=True)
    note(f"{folder} has the {words.count(len(files), 'file')} of {receipt}.")
    if kept := [file.name for file in files.values() if file.kept]:
        note(f"The store already had {words.some(kept)}. This promotion's run did not test them.")
    if check and index is None:
        note("They were not checked against the files that PyPI has. For that, give --index.")


def _project_files(projects: Collection[str], receipt: Receipt, *, for_pypi: bool) -> set[str]:
    """Return the names of a receipt's files that belong to the given projects.

    With `for_pypi`, leave out the build variants that are meant for other indexes.
    """
    known = sorted({project_of(file.name) for file in receipt.files})
    wanted = set(map(canonicalize_name, projects))
    if unknown := sorted(wanted.difference(known)):
        raise BadInput(f"{receipt.id} has no project {unknown[0]!r}. {suggest(unknown[0], known)}")
    files = [(cell.axes, file.name) for cell in receipt.cells for file in cell.files]
    files = [(axes, name) for axes, name in files if project_of(name) in wanted]
    return without_variants(files) if for_pypi else {name for _, name in files}


def _pypi_check(index: str | None, limits: UploadLimits) -> Check:
    if index is not None:
        check_plain(index)
    pypi.file_rules()  # Fail before the download if the `pypi` extra is not installed.

    def check(files: Mapping[Path, ReleasedFile]) -> None:
        if faults := pypi.pypi_faults(
            files, lambda path: path.open("rb"), index, limits, datetime.now(UTC)
        ):
            lines = [f"PyPI would refuse {len(faults)} of {words.count(len(files), 'file')}."]
            for name, reasons in faults.items():
                lines += [name, *(f"  {' '.join(reason.split())}" for reason in reasons)]
            raise Refused("\n".join(lines))

    return check
