"""Converting a receipt into manifests, so an onward channel can promote it like a staged build."""

from dataclasses import dataclass, fields

from bot.wheels.layout import Destination, name_of
from bot.wheels.manifest import Manifest, StagedFile
from bot.wheels.receipt import CellRecord, Receipt, ReleasedFile


@dataclass(frozen=True, kw_only=True)
class ReleasedManifest(Manifest):
    """A manifest of files in a release store. `folders` locates them; `location` is just an id."""

    folders: dict[str, str]
    """Maps each file's name to the URL of its folder in the release store."""
    without_extras: tuple[str, ...] = ()

    def folder_of(self, file: StagedFile) -> str:
        return self.folders[file.name]

    def has_etag(self, file: StagedFile, etag: str) -> bool:
        """Accept any ETag. A receipt records none, so the SHA-256 alone is checked."""
        return True


def extras_left_behind(manifest: Manifest) -> tuple[str, ...]:
    """Return the extras whose wheels an onward channel did not take. A staged build has none."""
    return manifest.without_extras if isinstance(manifest, ReleasedManifest) else ()


def manifests_of(receipt: Receipt, cell: CellRecord, store: Destination) -> list[Manifest]:
    """Convert a released cell into manifests: one, or one per family if each has its own index.

    Returns an empty list if the receipt's files are not in this store, or the receipt is malformed.
    """
    try:
        return _manifests(receipt, cell, store) if cell.targets else []
    except ValueError:
        return []


def _manifests(receipt: Receipt, cell: CellRecord, store: Destination) -> list[Manifest]:
    families = [target.family for target in cell.targets]
    located = ((store.locate(file.url), file) for file in cell.files)
    placed = [(place, file) for place, file in located if place and name_of(place[1]) == file.name]
    found: list[Manifest] = []
    for group in [[family] for family in families] if store.per_family else [families]:
        index = store.index(cell.axes | {"platform": cell.platform, "family": group[0]})
        files = {key: file for (at, key), file in placed if at == index}
        manifest = ReleasedManifest(
            **receipt.model_dump(include={"repository", "run_id", "run_attempt"}),
            **cell.model_dump(include={"platform", "python", "ref", "axes", "commit"}),
            families=tuple(group),
            location="",
            files=tuple(map(_staged, files.values())),
            folders={name_of(key): store.home + key.removesuffix(name_of(key)) for key in files},
            without_extras=cell.without_extras,
        )
        found.append(manifest.replace(location=f"{store.home}{manifest.build_label}/"))
    whole = len(placed) == len(cell.files) and all(manifest.files for manifest in found)
    return found if whole else []


def _staged(file: ReleasedFile) -> StagedFile:
    shared = {field.name for field in fields(StagedFile)}
    return StagedFile(**file.model_dump(include=shared), etag="unknown")
