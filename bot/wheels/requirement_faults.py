"""Requirements of a build that no user can meet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bot.wheels.metadata import Wheel

Requirements = Iterable[tuple[Wheel, str, Requirement]]
"""Each with its wheel, and its extra or ""."""


def url_faults(requirements: Requirements, is_own: Callable[[str], bool]) -> Iterator[str]:
    """A sentence for each URL that users cannot reach, or that bypasses the release."""
    for wheel, _, requirement in requirements:
        project = canonicalize_name(requirement.name)
        if requirement.url and _is_local(requirement.url):
            yield (
                f"{wheel.name} requires {project} from a path or host that only the build machine "
                "has. Require it by name and version."
            )
        elif requirement.url and is_own(project):
            yield (
                f"{wheel.name} requires {project} by URL, so users would not get the released "
                "wheel. Require it by name and version."
            )


def conflicts(requirements: Requirements) -> Iterator[str]:
    """A sentence for each project of which a wheel admits no version."""
    wanted: dict[tuple[str, str], dict[str, SpecifierSet]] = defaultdict(dict)
    for wheel, extra, requirement in requirements:
        by_extra = wanted[wheel.name, canonicalize_name(requirement.name)]
        by_extra[extra] = by_extra.get(extra, SpecifierSet()) & requirement.specifier
    for (name, project), by_extra in wanted.items():
        together = (each & by_extra.get("", SpecifierSet()) for each in by_extra.values())
        if conflict := next((each for each in together if each.is_unsatisfiable()), None):
            yield f"{name} requires {project}{conflict}, which no version meets. Correct it."


def _is_local(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return True
    host = parts.hostname or "localhost"
    return parts.scheme.endswith("file") or host in ("localhost", "::1") or host.startswith("127.")
