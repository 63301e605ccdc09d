"""Finding changes since a cell's last release that need approval, such as a missing wheel."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.version import Version

from bot import words
from bot.files import MIB
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.wheels.gpu_code import UNREAD_CUDA, UNREAD_ROCM, in_order
from bot.wheels.manifest import Manifest, StagedFile
from bot.wheels.metadata import parse_name, project_of
from bot.wheels.platforms import libc_of
from bot.wheels.receipt import CellRecord, Receipt
from bot.wheels.released import manifests_of

_Files = Mapping[tuple[str, bool, bool], StagedFile]
"""Staged files, keyed by project, whether the file is a wheel, and whether it is for musl."""


def surprises(cell: CellVerdict, last: Receipt, record: CellRecord, today: Terms) -> Iterator[str]:
    """Describe each suspicious change in a cell since its last release, such as far fewer tests.

    `last` is that release's receipt, and `record` is the cell's entry in it.
    """
    store = today.channel.destination
    before = {target.family: target.tests or 0 for target in record.targets}
    for target in cell.targets:
        if target.outcome == "passed" and 2 * (target.tests or 0) < before.get(target.family, 0):
            yield (
                f"{target.family} ran {words.count(target.tests or 0, 'test')}, against "
                f"{before[target.family]:,} at its last release."
            )
    # A family that is absent takes its wheels and code along, and `surprises_of_targets` names it.
    built = {family for manifest in cell.manifests for family in manifest.families}
    is_whole = store.per_family or (all(b.manifest for b in cell.builds) and built >= before.keys())
    for old in manifests_of(last, record, store):
        new = [m for m in cell.manifests if not store.per_family or old.families[0] in m.families]
        if new:
            was, now = _by_kind([old]), _by_kind(new)
            yield from _losses(was, now) if is_whole else ()
            for kind in filter(now.__contains__, was):
                # A released name keeps its bytes, so users see no change.
                if was[kind].name != now[kind].name:
                    yield from _changes(was[kind], now[kind], by_local=not store.pages)


def surprises_of_targets(cell: CellVerdict, record: CellRecord, today: Terms) -> Iterator[str]:
    """Describe what a cell has lost since its last release: families, and tests of a project.

    `cell` must hold all of its targets, and `record` is its entry in the last receipt.
    """
    ran = {t.family: t.installed or () for t in cell.targets if t.outcome == "passed"}
    tested = {project_of(f.name) for f in record.files if ran.keys() & (f.installed_by or ())}
    staged = {project_of(file.name) for manifest in cell.manifests for file in manifest.files}
    untested = (tested & staged) - {project_of(name) for names in ran.values() for name in names}
    if names := words.some(sorted(untested)):
        yield f"No test installed {names}, as one did for the last release."
    lacking = set(today.expect(cell.cell).families) - {target.family for target in cell.targets}
    names = words.some(target.family for target in record.targets if target.family in lacking)
    if names and not today.channel.destination.per_family:
        yield (
            f"The build lacks {names}, which its last release has. pip would give those users "
            "this build, with no code for their GPU."
        )


def _by_kind(manifests: Sequence[Manifest]) -> _Files:
    files = ((file, parse_name(file.name)) for manifest in manifests for file in manifest.files)
    return {(x.project, bool(x.tags), libc_of(x.tags) == "musl"): file for file, x in files if x}


def _losses(was: _Files, now: _Files) -> Iterator[str]:
    projects = {project for project, is_wheel, _ in now if is_wheel}
    lost = sorted({project for project, is_wheel, _ in was if is_wheel} - projects)
    if lost := lost or sorted({name for name, _, _ in was} - {project for project, _, _ in now}):
        yield f"The build has no wheel of {words.some(lost)}, which its last release has."
    if all(file.gpu_code is not None for file in now.values()):
        old = {arch for file in was.values() for arch in file.gpu_code or ()}
        new = {arch for file in now.values() for arch in file.gpu_code or ()}
        # Unread code names no architecture, so it is missed only if no code is left.
        if lost := list(in_order(old - new - ({UNREAD_CUDA, UNREAD_ROCM} if new else set()))):
            has = words.some(in_order(new), 30) or "none"
            yield f"The build has lost its GPU code for {words.some(lost, 30)}. It has {has}."


def _changes(old: StagedFile, new: StagedFile, *, by_local: bool) -> Iterator[str]:
    project = project_of(new.name)
    shrank, grew = 2 * new.size <= old.size > MIB, 3 * old.size <= new.size > MIB
    if shrank or grew:
        sizes = f"from {old.size / MIB:,.1f} MiB to {new.size / MIB:,.1f} MiB"
        yield f"{project} has {'shrunk' if shrank else 'grown'} {sizes} since its last release."
    if old.dependencies is not None and new.dependencies is not None:
        brought = {*new.dependencies, *(new.requires or ())}
        if lost := sorted({*old.dependencies, *(old.requires or ())} - brought):
            yield f"Installing {project} no longer brings in {words.some(lost, 10)}."
    if (before := _version(old, by_local)) > (after := _version(new, by_local)):
        yield f"{project} goes back from {before} to {after}. pip will keep taking {before}."


def _version(file: StagedFile, with_local: bool) -> Version:
    """Return a file's version, keeping a local part such as `+cu128` only if `with_local`.

    The local part matters only where the index pages cannot mark older builds as superseded.
    """
    parsed = parse_name(file.name)
    assert parsed
    return parsed.version if with_local else Version(parsed.version.public)
