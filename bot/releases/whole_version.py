"""Checking that a run's cells built the same version, so that no version lacks a platform."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name
from packaging.version import Version

from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.wheels.metadata import parse_name


def split_version(cells: Sequence[CellVerdict], terms: Terms) -> str | None:
    """Return why approval is needed if one ref's platforms or Pythons built different versions.

    Local parts such as `+cu128` may differ, and so may the versions for two values of an axis.
    """
    first: dict[tuple[object, ...], tuple[Version, str]] = {}
    for cell in cells:
        for project, version in _versions(cell, terms.workflow.packages[:1]):
            key = project, cell.ref, cell.cell.axes
            other, label = first.setdefault(key, (version, cell.label))
            if other != version and label != cell.label:
                return (
                    f"The run built {project} {other} in {label}, and {version} in {cell.label}, "
                    "so neither version is whole. Give every cell one version, and build again."
                )
    return None


def _versions(cell: CellVerdict, packages: Sequence[str]) -> Iterator[tuple[str, Version]]:
    wanted = set(map(canonicalize_name, packages))
    for file in (file for manifest in cell.manifests for file in manifest.testable):
        if (name := parse_name(file.name)) and (name.project in wanted or not wanted):
            yield name.project, Version(name.version.public)
