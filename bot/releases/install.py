"""The pip and uv commands that install a staged or a released build.

Each of the build's own files is named by its address and hash, so that no other index can supply
it. Dependencies come from the build's index, from `pins_from` and from the user's default index.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from packaging.utils import canonicalize_name

from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.cell import Cell
from bot.policy.patterns import fill
from bot.wheels.layout import name_of
from bot.wheels.manifest import Manifest, StagedFile, without_spare_sdists
from bot.wheels.metadata import parse_name, project_of
from bot.wheels.platforms import libc_of
from bot.wheels.receipt import CellRecord, ReleasedFile

File = StagedFile | ReleasedFile

MAX_LENGTH = 8000
"""The longest install command that a check shows uncut. It is about cmd.exe's limit."""
PIP_NOTE = "pip keeps an installed copy of the same version, so uninstall that first."


@dataclass(frozen=True)
class Install:
    """The arguments that install one build. They work alike in sh, PowerShell and cmd.exe."""

    label: str
    """What it installs, such as `torch[device-gfx1151] 2.14.0`."""
    arguments: tuple[str, ...]

    @property
    def pip(self) -> str:
        return self._after("pip install")

    @property
    def uv(self) -> str:
        # Otherwise uv stops at the first index that has any version of a dependency, or a 403.
        return self._after("uv pip install --index-strategy unsafe-first-match")

    def _after(self, command: str) -> str:
        return " ".join([command, *(x if x.startswith("--") else f'"{x}"' for x in self.arguments)])


def of_release(cell: CellRecord, terms: Terms, family: str) -> list[Install]:
    """Return a released cell's install commands, one per device. Empty with no `release_url`."""
    channel, values = terms.channel, Cell.of(cell).values | {"family": family}
    if cell.removed_at or not (channel.release and channel.release_url):
        return []
    if all(target.family != family for target in cell.targets):
        return []
    index = channel.destination.index(values)
    located = ((channel.destination.locate(file.url), file) for file in cell.files)
    files = {at[1].removeprefix(index): file for at, file in located if at and at[0] == index}
    return of_index(channel.release_url, files, Cell.of(cell), terms, family)


def of_staging(manifest: Manifest, terms: Terms, family: str) -> list[Install]:
    if not (url := manifest.index_url):
        return []
    # A run's part of staging has a folder for each attempt and build. The index may be another's.
    run_url = url.rsplit("/", 3)[0] + "/"
    files = {"/".join(manifest.folder_of(f).split("/")[-3:]) + f.name: f for f in manifest.files}
    return of_index(url, files, Cell.of(manifest), terms, family, files_url=run_url)


def of_index(
    index_url: str,
    files: Mapping[str, File],
    cell: Cell,
    terms: Terms,
    family: str,
    *,
    files_url: str | None = None,
) -> list[Install]:
    """Return install commands for a build's main package: one per device extra and C library.

    The keys of `files` are paths under `files_url`, which defaults to `index_url`. Both URLs may
    contain placeholders.
    """
    workflow, values = terms.workflow, cell.values | {"family": family}
    index, *others = (_address(fill(url, values)) for url in (index_url, *workflow.pins_from))
    base = _address(fill(files_url, values)) if files_url else index
    indexes = [part for url in (*others, index) for part in ("--extra-index-url", url)]
    usable = without_spare_sdists(list(files.values()))
    paths = sorted((path for path in files if files[path] in usable), key=_libc)
    first = map(canonicalize_name, workflow.packages)
    project = next(first, None) or _main_project(usable)
    known, template = terms.policy.families.get(family), workflow.device_extra
    devices = known.devices if known and template else ()
    extras = {fill(template or "", {"device": device}): device for device in devices} or {"": ""}

    def reference(path: str, name: str) -> str:
        return f"{name} @ {base}{quote(path)}#sha256={files[path].sha256}"

    installs = []
    for host in (path for path in paths if project_of(name_of(path)) == project):
        # Of a project's files, the last is the one for the host's C library.
        ranked = sorted(paths, key=lambda path: _libc(path) == (_libc(host) or "glibc"))
        by_project = {project_of(name_of(path)): path for path in ranked}
        parsed = parse_name(name_of(host))
        note = f"{parsed and parsed.version}{' (musl)' if _libc(host) == 'musl' else ''}"
        for extra, device in extras.items():
            name = f"{project}[{extra}]" if extra else project
            brought = _required(files[host], extra, device, by_project) & by_project.keys()
            more = [reference(by_project[other], other) for other in sorted(brought - {project})]
            more += _torch_pin(cell, by_project)
            installs.append(Install(f"{name} {note}", (*more, *indexes, reference(host, name))))
    return installs


def example(cell: CellRecord, terms: Terms) -> list[str]:
    """Return example pip and uv commands for a released cell, preferring a tested family."""
    family = max(cell.targets, key=lambda target: target.outcome == "passed").family
    return _commands(of_release(cell, terms, family)[:1])


def from_staging(cell: CellVerdict, terms: Terms, family: str | None) -> Iterator[str]:
    """Yield the pip and uv commands that install a cell's staged builds for a family."""
    for manifest in cell.manifests:
        chosen = next((name for name in manifest.families if family in (None, name)), "")
        if chosen in terms.policy.families:
            yield from _commands(of_staging(manifest, terms, chosen)[:1])


def _torch_pin(cell: Cell, projects: Collection[str]) -> list[str]:
    """Pin torch to the cell's `torch` axis, since an extension often fails to pin it itself."""
    version = dict(cell.axes).get("torch", "")
    if "torch" in projects or not (found := re.fullmatch(r"\d+\.\d+(\.\d+)?", version)):
        return []
    return [f"torch=={version}" if found[1] else f"torch=={version}.*"]


def _commands(installs: Iterable[Install]) -> list[str]:
    return [command for install in installs for command in (install.pip, install.uv)]


def _main_project(files: Sequence[File]) -> str:
    """Guess which project users install when `packages` is unset: the one that no other needs."""
    brought = {name for file in files for names in (file.extras or {}).values() for name in names}
    required = {name for file in files for name in file.requires or ()}
    projects = [project_of(file.name) for file in files]
    return min(projects, key=lambda name: (name in brought, name in required), default="")


def _required(host: File, extra: str, device: str, projects: Iterable[str]) -> set[str]:
    """Return the projects that the main wheel `host` requires when installed with `extra`.

    Older records list no requirements, so projects named after the device are returned instead.
    """
    if host.extras is None:
        return {name for name in projects if name.endswith(f"-{canonicalize_name(device)}")}
    return {*(host.requires or ()), *host.extras.get(canonicalize_name(extra), ())}


def _libc(path: str) -> str:
    parsed = parse_name(name_of(path))
    return (libc_of(parsed.tags) if parsed else None) or ""


def _address(url: str) -> str:
    """Percent-encode a folder's URL, so that no shell expands it inside double quotes."""
    return quote(url.rstrip("/"), safe=":/%[]@+=,") + "/"
