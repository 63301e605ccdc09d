"""Warnings about wheels that can be released, but make an installer do the unexpected."""

from collections.abc import Iterable
from contextlib import suppress

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name

from bot import words
from bot.wheels.environment import Environment
from bot.wheels.metadata import Wheel
from bot.wheels.pages import Link


def outranked_warning(wheel: Wheel, page: Iterable[Link], environment: Environment) -> str | None:
    """Return a warning if pip would prefer another build of the wheel's public version."""
    rivals = [
        (version, link.name)
        for link in page
        if (version := link.version)
        and version > wheel.version
        and version.public == wheel.version.public
        and link.yanked is None
        and environment.accepts(link.name, link.requires_python)
    ]
    if not (rivals and wheel.tags):
        return None
    return (
        f"pip will pick {max(rivals)[1]} instead of {wheel.name}, because local versions sort "
        f"as text. Users must ask for {wheel.project}=={wheel.version}, unless you yank the other."
    )


def tag_warning(wheel: Wheel) -> str | None:
    """Return a warning if the WHEEL file lists none of the tags in the wheel's file name."""
    inner: set[Tag] = set()
    for line in wheel.inner_tags:
        with suppress(ValueError):
            inner |= parse_tag(line[:300])
    if not wheel.inner_tags or inner & wheel.tags:
        return None
    said = words.some(line[:100] for line in sorted(wheel.inner_tags))
    return (
        f"{wheel.name} has the tag {said} in its WHEEL file, which contradicts its name. uv may "
        "reinstall it every time. Change tags with `wheel tags`, not by renaming the file."
    )


def uneven_requirements(wheel: Wheel, other: str, other_metadata: bytes) -> dict[str, str]:
    """Warn if `other`, a wheel of the same version, has different requirements.

    Maps a key for each differing requirement to the warning. The keys hold no version, so a
    maintainer's approval of a key also covers later builds.
    """
    try:
        lines = parse_email(other_metadata)[0].get("requires_dist", [])
        different = {*map(Requirement, lines)} ^ {*wheel.requires}
    except ValueError:
        return {}
    warning = (
        f"{wheel.name} and {other} differ in their requirements: "
        f"{words.some(sorted(map(str, different)))}. uv locks a version from one of its wheels, "
        "and may leave out what another needs. Give every wheel all of them, with markers."
    )
    return {
        f"{wheel.project} {canonicalize_name(requirement.name)}": warning
        for requirement in different
    }
