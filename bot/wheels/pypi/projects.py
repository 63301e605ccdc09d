"""PyPI's checks of an upload against a project's size limits and existing files.

PyPI refuses a name that it has with other bytes, a second sdist, a new file for a version that is
over 14 days old, and any file for an archived project.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import AwareDatetime, BaseModel, Field

from bot.files import MIB
from bot.wheels.metadata import parse_name
from bot.wheels.pages import parse_page
from bot.wheels.receipt import ReleasedFile
from bot.wheels.sdists import is_sdist

OPEN_FOR = timedelta(days=14)


@dataclass(frozen=True)
class UploadLimits:
    """PyPI's default size limits. PyPI may raise them for a project, but does not publish that."""

    file_mib: int = 100
    project_gib: int = 10


class UploadedFile(BaseModel):
    filename: str
    hashes: dict[str, str] = {}
    size: int = 0
    uploaded_at: AwareDatetime | None = Field(default=None, alias="upload-time")


class ProjectPage(BaseModel):
    """A project's page on PyPI's simple API: its uploaded files and its status."""

    files: list[UploadedFile]
    state: dict[str, str | None] = Field(default={}, alias="project-status")

    @classmethod
    def parse(cls, data: bytes) -> "ProjectPage":
        """Parse a page in JSON or HTML. Raises ValueError for anything else."""
        if not data.lstrip().startswith(b"<"):
            return cls.model_validate_json(data)
        files = [
            {"filename": link.name, "upload-time": link.upload_time}
            | {"hashes": {"sha256": link.sha256} if link.sha256 else {}}
            for link in parse_page(data.decode())
        ]
        return cls.model_validate({"files": files})


def without_variants(files: Iterable[tuple[Mapping[str, str], str]]) -> set[str]:
    """Return the names of the files meant for PyPI, given pairs of a cell's axes and a file name.

    Variants are left out. A variant has a local version such as `+cu130`, is in a cell with axes,
    and its project also has a file without a local version, but no such compiled wheel for the same
    axes. Other files with a local version are mistakes, and are kept so that they get reported.
    """
    parsed = [(axes, name, file) for axes, name in files if (file := parse_name(name))]
    public = [(axes, file) for axes, _, file in parsed if not file.version.local]
    projects = {file.project for _, file in public}
    compiled = [
        (axes, file.project)
        for axes, file in public
        if {tag.platform for tag in file.tags} - {"any"}
    ]
    return {
        name
        for axes, name, file in parsed
        if not (file.version.local and axes and file.project in projects)
        or (axes, file.project) in compiled
    }


def project_faults(
    files: Sequence[ReleasedFile], page: ProjectPage, limits: UploadLimits, now: datetime
) -> Iterator[tuple[str, str]]:
    """Yield a file's name and a reason for each upload to one project that PyPI would refuse.

    Uploading the same bytes again is allowed.
    """
    hashes = {old.filename: old.hashes.get("sha256") for old in page.files}
    names = {sha256: name for name, sha256 in hashes.items()}
    releases: dict[object, list[UploadedFile]] = defaultdict(list)
    for old in page.files:
        releases[_version(old.filename)].append(old)
    total, ours = sum(old.size for old in page.files), set[str]()
    for file in files:
        name, release = file.name, releases[_version(file.name)]
        if (status := page.state.get("status")) in ("archived", "quarantined"):
            yield name, f"The project is {status}, and takes no uploads."
        if file.size > limits.file_mib * MIB:
            over = f"It has {-(-file.size // MIB):,} MiB, over the limit of {limits.file_mib:,}."
            yield name, f"{over} If PyPI has raised that, give --file-limit or pypi_file_limit."
        if name in ours:
            yield name, "The promotion has different files of this name. Only one can be uploaded."
        elif name in hashes and hashes[name] != file.sha256:
            known = "with other bytes" if hashes[name] else "and gives no SHA-256 for it"
            yield name, f"The index already has this name {known}. Release a new version."
        elif name not in hashes:
            total += file.size
            if total > limits.project_gib * 1024 * MIB:
                over = f"It takes the project over the limit of {limits.project_gib:,} GiB."
                yield name, f"{over} If PyPI has raised that, give --project-limit."
            if (twin := names.setdefault(file.sha256, name)) != name:
                yield name, f"It has the same bytes as {twin}."
            yield from ((name, fault) for fault in _release_faults(name, release, now))
            release.append(UploadedFile(filename=name))
        ours.add(name)


def _version(name: str) -> object:
    return parsed.version if (parsed := parse_name(name)) else None


def _release_faults(name: str, release: Sequence[UploadedFile], now: datetime) -> Iterator[str]:
    if any(old.uploaded_at and now - old.uploaded_at > OPEN_FOR for old in release):
        yield f"Its version came out over {OPEN_FOR.days} days ago. Release a new one."
    for other in release:
        if is_sdist(name) and other.filename.endswith((".tar.gz", ".zip")):
            yield f"Its version already has a source distribution, {other.filename}."
