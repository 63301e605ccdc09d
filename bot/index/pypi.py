"""Checking a promotion's files against PyPI's rules, and against what an index already has."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import IO, TypeVar

from bot.errors import BadInput, Unavailable
from bot.index.fetch import fetch
from bot.store.base import MAX_DOCUMENT
from bot.wheels.metadata import project_of
from bot.wheels.pypi.projects import ProjectPage, UploadLimits, project_faults
from bot.wheels.receipt import ReleasedFile

# Only the JSON form has sizes and upload times.
_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"

K = TypeVar("K")


def file_rules() -> Callable[[str, IO[bytes]], Iterator[str]]:
    """Import and return the function that checks a file for PyPI. It needs the `pypi` extra."""
    try:
        from bot.wheels.pypi.files import file_faults
    except ModuleNotFoundError as error:
        advice = 'In a checkout of wheelgate, install ".[pypi]".'
        raise BadInput(f"PyPI's rules need {error.name}. {advice}") from None
    return file_faults


def pypi_faults(
    files: Mapping[K, ReleasedFile],
    open_file: Callable[[K], AbstractContextManager[IO[bytes]]],
    index: str | None,
    limits: UploadLimits,
    now: datetime,
) -> dict[str, list[str]]:
    """List, by file name, every reason for which PyPI would refuse these files."""
    file_faults = file_rules()
    found: dict[str, list[str]] = defaultdict(list)
    projects: dict[str, list[ReleasedFile]] = defaultdict(list)
    for key, file in files.items():
        projects[project_of(file.name)].append(file)
        with open_file(key) as content:
            found[file.name] += file_faults(file.name, content)
    for project, own in projects.items():
        for name, fault in project_faults(own, _page(index, project), limits, now):
            found[name].append(fault)
    return {name: list(dict.fromkeys(faults)) for name, faults in found.items() if faults}


def _page(index: str | None, project: str) -> ProjectPage:
    if index is None:
        return ProjectPage(files=[])
    url = f"{index.rstrip('/')}/{project}/"
    found = fetch(url, MAX_DOCUMENT, accept=_ACCEPT)
    if found.status == 404:
        return ProjectPage(files=[])
    if found.status != 200:
        raise Unavailable(f"{url} answers {found.status}. Check --index, or try again.")
    try:
        return ProjectPage.parse(found.data)
    except ValueError:
        raise Unavailable(f"{url} is no page of a simple index. Check --index.") from None
