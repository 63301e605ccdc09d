"""Suggests a correction for a policy's `build_job` or `test_job` pattern that matches no job."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

from bot.gate.roster import Roster
from bot.gate.terms import Terms
from bot.policy.job_names import read_name
from bot.policy.legs import values_of
from bot.policy.patterns import ANY, placeholders
from bot.policy.refs import channel_has
from bot.wheels.manifest import PLACEHOLDER

LEVEL = " / "
"""The separator in a job's full name, between the calling job and the called workflow's job."""

_MAX_NAMES, _MAX_LENGTH = 500, 600
_MIN_LIKENESS = 0.6
_OPTIONAL = {"runner", "platform", ANY}
_WORD = re.compile(r"\w[\w.+/-]*")


def mended_patterns(terms: Terms, roster: Roster) -> dict[str, str]:
    """Map `build_job` or `test_job` to a suggested pattern, if the current one matches no job."""
    fitted = {"build_job" if place.leg is None else "test_job" for place in roster.named}
    given = {key: getattr(terms.workflow, key) for key in ("build_job", "test_job")}
    unfit = {key: pattern for key, pattern in given.items() if pattern and key not in fitted}
    if not unfit or roster.ambiguous:
        return {}
    named = {history for jobs in roster.named.values() for history in jobs}
    others = [history.job.name for history in roster.jobs if history not in named]
    names = [name for name in others[:_MAX_NAMES] if "${{" not in name]
    to_pattern = _pattern_maker(terms)
    found = {key: _mend(pattern, names, to_pattern) for key, pattern in unfit.items()}
    return {key: new for key, new in found.items() if new and any(read_name(new, n) for n in names)}


def _mend(pattern: str, names: Iterable[str], to_pattern: Callable[[str], str]) -> str | None:
    """Turn the real job name that is closest to `pattern` into a pattern. None if none is close.

    Each name is split at " / ". A part that some part of `pattern` matches is replaced by that, and
    any other goes through `to_pattern`. The result keeps the required placeholders of `pattern`.
    """
    own = pattern.split(LEVEL)
    needed = set(placeholders(pattern)) - _OPTIONAL
    # A level without fixed words fits anything, so it is kept only at its own place.
    movable = [part for part in own if re.search(r"\w", PLACEHOLDER.sub("", part))]

    def level(text: str, place: int) -> str:
        same_place = own[place:][:1] if -place <= len(own) else []
        fitting = (part for part in [*same_place, *movable] if read_name(part, text) is not None)
        return next(fitting, to_pattern(text))

    def of_name(name: str) -> tuple[str, ...]:
        texts = name.split(LEVEL)
        return tuple(level(text, place) for place, text in enumerate(texts, -len(texts)))

    def has_needed_placeholders(levels: Sequence[str]) -> bool:
        held = set(placeholders(LEVEL.join(levels)))
        return needed <= held and ("family" in held) == ("family" in needed)

    def likeness(levels: Sequence[str]) -> tuple[float, float]:
        """Score a name's similarity to `pattern`: its last " / " part first, then the whole."""
        last = _likeness(own[-1], levels[-1])
        if levels[-1].endswith(f" {own[-1]}"):  # Two levels may have become one.
            last = max(last, _MIN_LIKENESS)
        return last, _likeness(pattern, LEVEL.join(levels))

    candidates = dict.fromkeys(of_name(name) for name in names if len(name) <= _MAX_LENGTH)
    best = max(filter(has_needed_placeholders, candidates), key=likeness, default=None)
    if best is None or list(best) == own or likeness(best)[0] < _MIN_LIKENESS:
        return None
    return LEVEL.join(best)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:_MAX_LENGTH], other, autojunk=False).ratio()


def _pattern_maker(terms: Terms) -> Callable[[str], str]:
    """Return a function that turns policy values in a job name into placeholders like `{ref}`."""
    policy, channel = terms.policy, terms.channel
    used = placeholders(terms.workflow.build_job + terms.workflow.test_job)
    values = {axis: known for axis, known in terms.axes.items() if axis in used}
    values |= values_of(terms.workflow.test_matrix)
    values["runner"] = tuple(r for f in policy.families.values() for r in f.runners.values())
    values |= {"python": channel.python, "family": tuple(policy.families)}
    keys = {value: key for key, known in values.items() for value in known if value}
    longest_first = "|".join(map(re.escape, sorted(keys, key=len, reverse=True)))
    value = re.compile(rf"(?<![\d.])(?:{longest_first})(?![\w.])")

    def as_ref(word: re.Match[str]) -> str:
        is_ref = word[0] == terms.ref or channel_has(policy, channel, word[0])
        return "{ref}" if is_ref and "ref" in used and word[0] not in keys else word[0]

    return lambda text: value.sub(lambda found: f"{{{keys[found[0]]}}}", _WORD.sub(as_ref, text))
