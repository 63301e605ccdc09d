"""How the first release matched paths, refs and job names: with `re`, which backtracks."""

import re

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

_PIECE = re.compile(r"(?:^|(?<=/))\*\*/|\*\*+|\[[A-Za-z0-9-]+\]|\\.|.", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")


def glob(pattern):
    source, repeatable = "", False
    for piece in _PIECE.findall(pattern):
        if (piece in ("?", "+") and repeatable) or (piece[0] == "[" and piece[1:]):
            source += piece
        elif piece[0] == "*":
            source += {"*": "[^/]*", "**/": "(?:.*/)?"}.get(piece, ".*")
        else:
            source += re.escape(piece[-1])
        repeatable = piece[0] not in "*?+"
    return re.compile(source, re.DOTALL)


def selects(patterns, path):
    fitting = [each for each in patterns if glob(each.removeprefix("!")).fullmatch(path)]
    return bool(fitting) and not fitting[-1].startswith("!")


def source_has(pattern, versions, ref):
    source = re.escape(pattern).replace(r"\*", ".*").replace(r"\{version\}", r"(\d[^/]*)")
    found, wanted = re.fullmatch(source, ref), SpecifierSet(versions)
    try:
        return bool(found) and all(wanted.contains(Version(v), True) for v in found.groups())
    except InvalidVersion:
        return False


def read_level(pattern, name):
    """The whole values and the cut ones in a name of one level, or None if it does not fit."""
    pieces = _PLACEHOLDER.split(pattern)
    literals, keys = pieces[::2], pieces[1::2]
    is_cut = len(name) == 100 and name.endswith("...")
    for count in range(len(keys), -1, -1) if is_cut else [len(keys)]:
        head = "".join(f"{re.escape(literals[n])}({_character(keys[n])}+)" for n in range(count))
        literal = literals[count]
        tails = [re.escape(literal)]
        if is_cut:
            tails = [re.escape(literal[:length]) for length in range(1, len(literal) + 1)]
        if count < len(keys):
            tails.insert(0, f"{re.escape(literal)}({_character(keys[count])}*)")
        source = f"{head}(?:{'|'.join(tails)})"
        if found := tails and re.fullmatch(source, name[:-3] if is_cut else name):
            return _values(keys, count, found.groups(""))
    return None


def _character(key):
    return "." if key == "runner" else r"\S"


def _values(keys, count, groups):
    whole = dict(zip(keys[:count], groups, strict=False))
    starts = dict.fromkeys(keys[count:], "") | dict(zip(keys[count:], groups[count:], strict=False))
    agree = all(whole[keys[n]] == groups[n] for n in range(count))
    if agree and all(whole.get(key, start).startswith(start) for key, start in starts.items()):
        return whole, {key: start for key, start in starts.items() if key not in whole}
    return None
