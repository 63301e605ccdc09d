"""Comparing the wheels of one version, whichever runs built them."""

from collections.abc import Iterator, Sequence

from bot.index.pages import key_of
from bot.store.base import Store
from bot.wheels.metadata import Wheel
from bot.wheels.pages import Link
from bot.wheels.warnings import uneven_requirements

MAX_SIDECARS = 4


def differing_requirements(
    store: Store, folder: str, wheels: Sequence[Wheel], page: Sequence[Link]
) -> dict[str, str]:
    """The warnings of `uneven_requirements` for a project's new wheels and its released ones."""
    found: dict[str, str] = {}
    for version in sorted({wheel.version for wheel in wheels if wheel.tags}):
        new = [wheel for wheel in wheels if wheel.tags and wheel.version == version]
        links = [link for link in page if link.version == version and link.yanked is None]
        for other in _other_metadata(store, folder, new, links):
            found = uneven_requirements(new[0], *other) | found
    return found


def _other_metadata(
    store: Store, folder: str, new: Sequence[Wheel], links: Sequence[Link]
) -> Iterator[tuple[str, bytes]]:
    """Each METADATA that is not the first wheel's, with the name of a wheel that has it."""
    known = {wheel.metadata_sha256: wheel for wheel in reversed(new)}
    yield from ((wheel.name, wheel.metadata) for wheel in known.values() if wheel is not new[0])
    unknown = {
        x.sidecar_sha256: x for x in links if x.has_sidecar and x.sidecar_sha256 not in known
    }
    for link in list(unknown.values())[:MAX_SIDECARS]:
        if (key := key_of(folder, link)) and (sidecar := store.read(f"{key}.metadata")):
            yield link.name, sidecar.data
