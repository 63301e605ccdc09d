"""Which refs belong to a channel."""

import re
from collections.abc import Iterable
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bot.linear import Expression, escape
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy, Source


def source_has(source: Source, ref: str) -> bool:
    for pattern in source.refs:
        if not ref.startswith(fixed_prefix(pattern)):
            continue
        versions = _expression(pattern).groups(ref)
        if versions is not None and all(_in_range(text, source.versions) for text in versions):
            return True
    return False


@lru_cache(maxsize=1024)
def _expression(pattern: str) -> Expression:
    wild = {"*": ".*", "{version}": r"(\d[^/]*)"}
    pieces = re.split(r"(\*|\{version\})", pattern)
    return Expression("".join(wild.get(piece) or escape(piece) for piece in pieces))


def _in_range(text: str, versions: str) -> bool:
    try:
        return SpecifierSet(versions).contains(Version(text), prereleases=True)
    except ValueError:  # It is no version, or has more digits than Python reads.
        return False


def source_of(policy: Policy, channel: Channel, ref: str) -> Source | None:
    """Return the channel's first source whose patterns match the ref, or None."""
    sources = (policy.sources[name] for name in channel.sources)
    return next((source for source in sources if source_has(source, ref)), None)


def channel_has(policy: Policy, channel: Channel, ref: str) -> bool:
    return ref in channel.refs or source_of(policy, channel, ref) is not None


def fixed_prefix(pattern: str) -> str:
    """Return the literal start of a ref pattern, up to its first `*` or placeholder."""
    return re.split(r"[*{]", pattern)[0]


def named_refs(policy: Policy, channel: Channel) -> list[str]:
    """List the refs that a channel and its sources name literally, without a wildcard."""
    patterns = (pattern for name in channel.sources for pattern in policy.sources[name].refs)
    return list(dict.fromkeys([*channel.refs, *(p for p in patterns if fixed_prefix(p) == p)]))


def sample_refs(policy: Policy, channel: Channel, extra: Iterable[str]) -> dict[str, str]:
    """Map display labels to example refs that stand for a channel's refs, without asking GitHub.

    The examples are the channel's literal refs, its sources' patterns, and any refs in `extra`
    that belong to the channel.
    """
    if not (channel.refs or channel.sources):
        return {"any tag": "*"}
    named = [*named_refs(policy, channel), *(r for r in extra if channel_has(policy, channel, r))]
    return {ref: ref for ref in named} | {
        f"{pattern} {source.versions}".strip(): pattern
        for source in (policy.sources[name] for name in channel.sources)
        for pattern in source.refs
        if fixed_prefix(pattern) != pattern
    }


def version_order(text: str) -> list[tuple[str, int]]:
    """A sort key that puts `release/2.9` before `release/2.10`, and `3.9` before `3.10`."""
    return [(word, int(number or -1)) for word, number in re.findall(r"(\D*)(\d{0,18})", text)]


def matrix_order(cell: Cell) -> tuple[object, ...]:
    """A sort key for cells: by ref, platform, Python, and then the `matrix` axes."""
    axes = [version_order(value) for _, value in cell.axes]
    return version_order(cell.ref), cell.platform, version_order(cell.python), axes
