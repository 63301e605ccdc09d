"""Extracting matrix values from a job's name, using a pattern from the policy.

GitHub's API shows a job's matrix values nowhere but in its name.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from bot.linear import Expression, escape
from bot.policy.patterns import ANY
from bot.wheels.manifest import PLACEHOLDER

_SEPARATOR = " / "
_CUT_LENGTH = 100
_CUT_MARK = "..."
_MAX_NAME = 2000


@dataclass
class NameMatch:
    """The placeholder values that were extracted from one job's name."""

    whole: dict[str, str] = field(default_factory=dict)
    starts: dict[str, str] = field(default_factory=dict)
    """For each value that GitHub truncated in a long name, the prefix that remains. May be ""."""

    def completed(
        self, keys: Iterable[str], known: Mapping[str, Collection[str]]
    ) -> dict[str, str] | None:
        """Return a value for each key, completing missing and truncated ones from `known`.

        Returns None if such a key has no candidate in `known`, or several.
        """
        values = dict(self.whole)
        for key in (key for key in keys if key not in values):
            start = self.starts.get(key, "")
            candidates = [value for value in known[key] if value.startswith(start)]
            if len(candidates) != 1:
                return None
            values[key] = candidates[0]
        return values


Choices = tuple[tuple[str, tuple[str, ...]], ...]
"""Pairs of a placeholder and its allowed values. If none are listed, any text matches."""


def read_name(pattern: str, name: str, choices: Choices = ()) -> NameMatch | None:
    """Extract the placeholder values from a job's name, or return None if it does not match.

    The parts between ` / `, one for each level of reusable workflows, are matched separately.
    """
    segments, parts = _segments(pattern, choices), name.split(_SEPARATOR)
    if len(segments) != len(parts) or "${{" in name or len(name) > _MAX_NAME:
        return None
    reading = NameMatch()
    for segment, part in zip(segments, parts, strict=True):
        if not segment.read(part, reading):
            return None
    for key in reading.starts.keys() & reading.whole.keys():
        if not reading.whole[key].startswith(reading.starts.pop(key)):
            return None
    return reading


class _Segment:
    def __init__(self, pattern: str, choices: Choices) -> None:
        self._choices = dict(choices)
        pieces = PLACEHOLDER.split(pattern)
        self.literals, self.keys = pieces[::2], pieces[1::2]
        self._uncut = Expression(self._head(len(self.keys)) + escape(self.literals[-1]))
        self._cut_at: dict[int, Expression | None] = {}

    def _whole(self, key: str) -> str:
        """Build the regex for a complete value: the allowed values, longest first, or free text."""
        if key == ANY:
            return ".*?"
        values = sorted(self._choices.get(key, ()), key=len, reverse=True)
        free = f"{self._character(key)}{'+?' if self._choices.keys() - {'platform'} else '+'}"
        return "|".join(map(escape, values)) or free

    def _start(self, key: str) -> str:
        """Build the regex for a truncated value: a prefix of an allowed value, or free text."""
        values = self._choices.get(key, ())
        starts = {value[:length] for value in values for length in range(_CUT_LENGTH)}
        return "|".join(map(escape, sorted(starts))) or f"{self._character(key)}*"

    def _character(self, key: str) -> str:
        return "." if key in ("runner", ANY) or key in self._choices else r"\S"

    def _head(self, count: int) -> str:
        """Build the regex for the pattern up to and including its first `count` placeholders."""
        pairs = zip(self.literals[:count], self.keys[:count], strict=True)
        return "".join(f"{escape(literal)}({self._whole(key)})" for literal, key in pairs)

    def read(self, part: str, reading: NameMatch) -> bool:
        if len(part) == _CUT_LENGTH and part.endswith(_CUT_MARK):
            return self._read_cut(part.removesuffix(_CUT_MARK), reading)
        found = _groups(self._uncut, part)
        return found is not None and self._keep(found, reading)

    def _keep(self, values: tuple[str, ...], reading: NameMatch) -> bool:
        pairs = (pair for pair in zip(self.keys, values, strict=False) if pair[0] != ANY)
        return all(reading.whole.setdefault(key, value) == value for key, value in pairs)

    def _read_cut(self, text: str, reading: NameMatch) -> bool:
        """Match a name that GitHub truncated, and add the values that remain to `reading`."""
        for count in range(len(self.keys), -1, -1):
            if count not in self._cut_at:
                self._cut_at[count] = self._cut_expression(count)
            expression = self._cut_at[count]
            if expression and (found := _groups(expression, text)) is not None:
                for index, key in enumerate(self.keys[count:]):
                    start = found[count] if index == 0 else ""
                    reading.starts[key] = max(start, reading.starts.get(key, ""), key=len)
                return self._keep(found[:count], reading)
        return False

    def _cut_expression(self, count: int) -> Expression | None:
        """Build the regex for a name that is truncated after `count` complete placeholders."""
        pieces = list(map(escape, self.literals[count][:_CUT_LENGTH]))
        tails = ["".join(pieces[:length]) for length in range(1, len(pieces) + 1)]
        if count < len(self.keys):
            tails.insert(0, f"{''.join(pieces)}({self._start(self.keys[count])})")
        return Expression(f"{self._head(count)}(?:{'|'.join(tails)})") if tails else None


# A run's names are read again at each of its events.
_groups = lru_cache(maxsize=8192)(Expression.groups)


@lru_cache(maxsize=256)
def _segments(pattern: str, choices: Choices) -> list[_Segment]:
    return [_Segment(part, choices) for part in pattern.split(_SEPARATOR)]
