"""The `pip install` commands of a staged or a released cell."""

import shlex
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.policy.patterns import fill
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord


def from_release(cell: CellRecord, terms: Terms, family: str) -> list[str]:
    """A command for each of a family's devices, or none if the channel has no `release_url`."""
    index = terms.channel.release_url
    if not index or all(target.family != family for target in cell.targets):
        return []
    files = (file.name for file in cell.files)
    return _commands(terms, family, files, fill(index, {"family": family}))


def example(cell: CellRecord, terms: Terms) -> list[str]:
    """At most one command, for a device that was tested."""
    family = next(target.family for target in cell.targets if target.outcome == "passed")
    return from_release(cell, terms, family)[:1]


def from_staging(cell: CellVerdict, terms: Terms, family: str | None) -> Iterator[str]:
    """A command for each build of the cell that holds the family."""
    for manifest in cell.manifests:
        chosen = next((name for name in manifest.families if family in (None, name)), "")
        if chosen in terms.policy.families and manifest.index_url:
            files = (file.name for file in manifest.files)
            yield from _commands(terms, chosen, files, manifest.index_url)[:1]


def _commands(terms: Terms, family: str, files: Iterable[str], index_url: str) -> list[str]:
    """The commands that install a build's first package: one for each device extra, if any."""
    wheels = [wheel for name in files if (wheel := parse_name(name))]
    first = [canonicalize_name(name) for name in terms.workflow.packages[:1]]
    host = next((wheel for wheel in wheels if not first or wheel.project == first[0]), None)
    if host is None:
        return []
    known, template = terms.policy.families.get(family), terms.workflow.device_extra
    devices = known.devices if known else ()
    extras = [f"[{fill(template, {'device': each})}]" for each in devices] if template else []
    pins = (f"{host.project}{extra}=={host.version}" for extra in dict.fromkeys(extras or [""]))
    return [shlex.join(["pip", "install", "--index-url", index_url, pin]) for pin in pins]
