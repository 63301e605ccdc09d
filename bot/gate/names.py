"""Reading a job's name by a policy's pattern. The name is all that GitHub tells of a matrix."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from bot.policy.patterns import ANY, PLACEHOLDER

_SEPARATOR = " / "
_CUT_LENGTH = 100
_CUT_MARK = "..."
_MAX_NAME = 2000


@dataclass
class NameMatch:
    """The placeholders' values in one name."""

    whole: dict[str, str] = field(default_factory=dict)
    starts: dict[str, str] = field(default_factory=dict)
    """Values of which GitHub cut off the end, or all."""

    def fits(self, values: Mapping[str, str]) -> bool:
        """True if the name contradicts none of some values."""
        return all(
            self.whole.get(key, value) == value and value.startswith(self.starts.get(key, ""))
            for key, value in values.items()
        )


Choices = tuple[tuple[str, tuple[str, ...]], ...]
"""Placeholders, each with the only values that it may have. With none listed, any text fits."""


def read_name(
    pattern: str, name: str, choices: Choices = (), *, any_digits: bool = False
) -> NameMatch | None:
    """Match a job's name to a pattern, with a segment for each level of a called workflow.

    With `any_digits`, the numbers in the pattern's fixed text stand for any number.
    """
    segments, parts = _segments(pattern, choices, any_digits), name.split(_SEPARATOR)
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
    def __init__(self, pattern: str, choices: Choices, any_digits: bool) -> None:
        self._choices, self._any_digits = dict(choices), any_digits
        pieces = PLACEHOLDER.split(pattern)
        self.literals, self.keys = pieces[::2], pieces[1::2]
        self.whole = re.compile(self._head(len(self.keys)) + self._fixed(self.literals[-1]))

    def _fixed(self, literal: str) -> str:
        escaped = re.escape(literal)
        return re.sub(r"\d+", lambda _: r"\d+", escaped) if self._any_digits else escaped

    def _whole(self, key: str) -> str:
        """Where values overlap, the longest wins, and free text takes only what is left."""
        if key == ANY:
            return ".*?"
        values = sorted(self._choices.get(key, ()), key=len, reverse=True)
        free = f"{self._character(key)}{'+?' if self._choices.keys() - {'platform'} else '+'}"
        return "|".join(map(re.escape, values)) or free

    def _start(self, key: str) -> str:
        """What is left of a value that was cut: the start of one of its choices, if it has any."""
        values = self._choices.get(key, ())
        starts = {value[:length] for value in values for length in range(len(value) + 1)}
        return "|".join(map(re.escape, sorted(starts))) or f"{self._character(key)}*"

    def _character(self, key: str) -> str:
        return "." if key in ("runner", ANY) or key in self._choices else r"\S"

    def _head(self, count: int) -> str:
        """The expression up to the end of the first `count` placeholders."""
        pairs = zip(self.literals[:count], self.keys[:count], strict=True)
        return "".join(f"{self._fixed(literal)}({self._whole(key)})" for literal, key in pairs)

    def read(self, part: str, reading: NameMatch) -> bool:
        if len(part) == _CUT_LENGTH and part.endswith(_CUT_MARK):
            return self._read_cut(part.removesuffix(_CUT_MARK), reading)
        found = self.whole.fullmatch(part)
        return found is not None and self._keep(found.groups(), reading)

    def _keep(self, values: tuple[str, ...], reading: NameMatch) -> bool:
        pairs = (pair for pair in zip(self.keys, values, strict=False) if pair[0] != ANY)
        return all(reading.whole.setdefault(key, value) == value for key, value in pairs)

    def _read_cut(self, text: str, reading: NameMatch) -> bool:
        """Match as many placeholders as the text still holds; the cut is in or before the next."""
        for count in range(len(self.keys), -1, -1):
            literal = self.literals[count]
            tails = [self._fixed(literal[:length]) for length in range(1, len(literal) + 1)]
            if count < len(self.keys):
                cut = f"(?P<cut>{self._start(self.keys[count])})"
                tails.insert(0, self._fixed(literal) + cut)
            found = tails and re.fullmatch(f"{self._head(count)}(?:{'|'.join(tails)})", text)
            if found:
                for index, key in enumerate(self.keys[count:]):
                    start = (found["cut"] or "") if index == 0 else ""
                    reading.starts[key] = max(start, reading.starts.get(key, ""), key=len)
                return self._keep(found.groups()[:count], reading)
        return False


@lru_cache(maxsize=256)
def _segments(pattern: str, choices: Choices, any_digits: bool) -> list[_Segment]:
    return [_Segment(part, choices, any_digits) for part in pattern.split(_SEPARATOR)]
