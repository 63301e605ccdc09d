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
    """A sentence for each URL that is out of reach, stops uv, or bypasses the release."""
    for wheel, extra, requirement in requirements:
        project = canonicalize_name(requirement.name)
        if requirement.url and _is_local(requirement.url):
            yield (
                f"{wheel.name} requires {project} from a path or host that only the build machine "
                "has. Require it by name and version."
            )
        elif requirement.url and (is_own(project) or not extra):
            harm = "users would not get the released wheel" if extra else "uv refuses to install it"
            yield f"{wheel.name} requires {project} by URL, so {harm}. Require it by version."


def conflicts(asked: str, requirements: Requirements) -> Iterator[str]:
    """A sentence for each project of which no version meets all that one install requires."""
    wanted: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    for _, _, requirement in requirements:
        wanted[canonicalize_name(requirement.name)] &= requirement.specifier
    for project, versions in wanted.items():
        if versions.is_unsatisfiable():
            yield f"{asked} requires {project}{versions}, which no version meets. Correct it."


def _is_local(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return True
    host = parts.hostname or "localhost"
    return parts.scheme.endswith("file") or host in ("localhost", "::1") or host.startswith("127.")
