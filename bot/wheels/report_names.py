"""What the names of two JUnit files say about one being a retry of the other."""

import re
from enum import Enum, auto
from itertools import zip_longest
from pathlib import PurePosixPath

_ID = re.compile(r"[0-9a-f]{4,}")
_MODEL = re.compile(r"[a-f]*[0-9]*[a-f]?")
"""Hexadecimal, and yet hardly random: a100, bf16, 910b, 20260105."""
_RETRY = re.compile(r"(?:retry|rerun)[\W_]?[0-9]*")


class Kinship(Enum):
    RANDOM_ID = auto()
    """ops-7c1e.xml and ops-02af.xml, as from PyTorch's runner."""
    RETRY = auto()
    """ops.xml and ops-retry2.xml, or one file."""
    NUMBERED = auto()
    """try1.xml and try2.xml, but also gpu0.xml and gpu1.xml."""
    NONE = auto()


def kinship(one: str, other: str) -> Kinship:
    names = [PurePosixPath(path).name.lower() for path in (one, other)]
    pairs = zip_longest(*(re.split(r"[\W_]", name) for name in names), fillvalue="")
    differing = [word for pair in pairs if pair[0] != pair[1] for word in pair]
    if all(map(_ID.fullmatch, differing)) and not all(map(_MODEL.fullmatch, differing)):
        return Kinship.RANDOM_ID
    stems = {re.sub(r"[\W_]", "", _RETRY.sub("", name)) for name in names}
    if len(stems) == 1:
        return Kinship.RETRY
    numbered = len({re.sub(r"[0-9]", "", stem) for stem in stems}) == 1
    return Kinship.NUMBERED if numbered else Kinship.NONE
