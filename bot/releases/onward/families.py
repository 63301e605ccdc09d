"""Narrowing a released cell to some of its families."""

from collections.abc import Collection

from packaging.utils import canonicalize_name

from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.wheels.contents import Contents
from bot.wheels.metadata import project_of
from bot.wheels.receipt import CellRecord, ReleasedFile


def with_families(cell: CellRecord, own: Collection[str], terms: Terms) -> CellRecord:
    """Return a released cell reduced to the families in `own`: their targets and needed files."""
    origin = terms.origin.destination
    if not (others := [target.family for target in cell.targets if target.family not in own]):
        return cell
    if origin.per_family:
        indexes = {origin.index(Cell.of(cell).values | {"family": family}) for family in others}
        places = ((file, origin.locate(file.url)) for file in cell.files)
        cell = cell.replace(files=tuple(f for f, at in places if not (at and at[0] in indexes)))
    elif any(file.extras is None for file in cell.files):
        return cell  # An older receipt does not say which wheels each device needs.
    else:
        cell = _without_device_wheels(cell, own, others, terms)

    def proven(file: ReleasedFile) -> ReleasedFile:
        families = file.installed_by and tuple(name for name in file.installed_by if name in own)
        return file.replace(installed_by=families)

    targets = tuple(target for target in cell.targets if target.family in own)
    return cell.replace(targets=targets, files=tuple(map(proven, cell.files)))


def _without_device_wheels(
    cell: CellRecord, own: Collection[str], others: Collection[str], terms: Terms
) -> CellRecord:
    devices = {name: family.devices for name, family in terms.policy.families.items()}
    contents = Contents(device_extra=terms.workflow.device_extra, devices=devices)
    packages = set(map(canonicalize_name, terms.workflow.packages))
    brings = [pair for file in cell.files for pair in (file.extras or {}).items()]
    projects = {file.name: project_of(file.name) for file in cell.files}

    def extras_of(families: Collection[str]) -> set[str]:
        return {extra for family in families for extra in contents.extras_of(family).values()}

    def projects_of(families: Collection[str]) -> set[str]:
        """Return the projects that these families' extras require, or that are named after them.

        A project counts as named after a family if it ends in the family's name or a device's.
        """
        extras = extras_of(families)
        names = (name for family in families for name in (family, *devices.get(family, ())))
        endings = tuple(f"-{canonicalize_name(name)}" for name in names)
        named = {project for project in projects.values() if project.endswith(endings)}
        return named.union(*(brought for extra, brought in brings if extra in extras))

    left = projects_of(others) - projects_of(own) - packages
    left -= {name for f in cell.files if projects[f.name] not in left for name in f.requires or ()}
    broken = {extra for extra, brought in brings if left.intersection(brought)}
    without = broken.union(cell.without_extras, extras_of(others) - extras_of(own))
    files = tuple(file for file in cell.files if projects[file.name] not in left)
    return cell.replace(files=files, without_extras=tuple(sorted(without)))
