"""Parsing a slash command's arguments, and checking them against the policy."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from bot.errors import BadInput, suggest
from bot.policy.legs import values_of
from bot.policy.model import Policy
from bot.policy.refs import channel_has
from bot.policy.values import check_python, check_ref, check_setting
from bot.pulls.needs import pull_channels

MAX_VALUES = 20
LISTS = ("ref", "python", "family", "platform")
QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"

_ALIASES = {"refs": "ref", "py": "python", "families": "family", "platforms": "platform"}
_ALIASES |= {"pythons": "python", "sha": "commit"}
_FILLER = {"please", "pls", "thanks", "and", "for", "on", "with", "set", "all", "failed", "again"}
_FILLER |= {"the", "job", "jobs", "test", "tests"}
_REMARK = re.compile(
    r"(?i)(?:^|\s)(?:#|--?|[\u2013\u2014]|because|since)\s.*|(?:^|\s)\(.*"
    r"|(?<![.!?])[.!?]++(?:\s.*|$)"
)
_DASHES = "(?:--|[\u2013\u2014])"
_RECEIPT = re.compile(r"\d+-[0-9a-f]{8}\b")
_SHA = re.compile(r"[0-9a-fA-F]{7,64}")
_RUN = re.compile(r"(?:https?://\S+/actions/runs/)?(\d{1,18})(?:[/?]\S*)?", re.ASCII)


@dataclass
class Arguments:
    """A slash command's parsed arguments. `settings` has the values of policy variables."""

    values: dict[str, list[str]] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    reason: str = ""
    axes: dict[str, list[str]] = field(default_factory=dict)

    def all(self, key: str) -> list[str]:
        return self.values.get(key, [])

    def one(self, key: str) -> str | None:
        return next(iter(self.all(key)), None)

    def add_axis(self, axis: str, value: str, known: Collection[str]) -> None:
        if (found := _policy_spelling(value, known)) is None:
            raise BadInput(f"Unknown value of {axis} {value[:80]!r}. {suggest(value, known)}")
        self.axes.setdefault(axis, []).append(found)

    def add(self, key: str, value: str) -> None:
        values = self.values.setdefault(key, [])
        if value not in values:
            values.append(value)
        if len(values) > (limit := MAX_VALUES if key in LISTS else 1):
            raise BadInput(f"Name at most {limit} of {key}.")


def parse(
    text: str, takes: Sequence[str], policy: Policy, heads: Collection[str] = ()
) -> Arguments:
    """Parse a slash command's arguments. `takes` names the arguments that the command accepts.

    `heads` are the known head commits of the pull request that was commented on, if any.
    """
    if "to" in takes and (onward := _onward(text, policy)):
        return onward
    if "reason" in takes:
        return _target_and_reason(text, takes[0], policy)
    found, keys = Arguments(), [key for key in takes if key != "variable"]
    axes = values_of(c.matrix for c in policy.channels.values()) if "python" in takes else {}
    for given, values in _groups(text, keys):
        key = given and _ALIASES.get(given.lower(), given.lower())
        if given and (axis := _policy_spelling(given, axes)):
            for value in values:
                found.add_axis(axis, value, axes[axis])
            continue
        if given and key not in keys:
            variable = _variable(given, takes, policy, others=[*keys, *axes])
            found.settings[variable] = check_setting(",".join(values))
            continue
        for value in values:
            if not key and (axis := _axis_of(value, axes, policy)):
                found.add_axis(axis, value, axes[axis])
            elif key or value.lower() not in _FILLER:
                kind = key or _kind_of(value, takes, policy, heads)
                found.add(kind, _checked(kind, value, policy))
    return found


def _groups(text: str, takes: Sequence[str]) -> Iterator[tuple[str | None, list[str]]]:
    """Split text into (key, values) for each `key=a,b`. The key is None for bare words."""
    names = "|".join([*takes, *_ALIASES])
    text = re.sub(f"[{QUOTES}]", "", _REMARK.sub("", " ".join(text.split())))
    text = re.sub(rf"(?i)(?<!\S){_DASHES}?({names})(?::(?=\s)|(?= [^=]))\s*", r"\1=", text)
    text = re.sub(rf"(?<!\S){_DASHES}", "", re.sub(r" ?= ?", "=", text))
    for word in re.sub(r" ?[,;] ?", ",", text).split():
        for group in re.split(r",(?=[\w.-]+=)", word):
            named = re.fullmatch(r"([\w.-]+)=(.*)", group)
            values = [value for value in (named[2] if named else group).split(",") if value]
            if named and not values:
                raise BadInput(f"{named[1][:80]} needs a value.")
            yield named[1] if named else None, values


def _axis_of(word: str, axes: Mapping[str, Collection[str]], policy: Policy) -> str | None:
    """Return the matrix axis that has `word` as a value, such as `cuda` for `126`.

    Return None if no axis has it, or if it also names a channel, family, platform, Python or ref.
    """
    fitting = [axis for axis, values in axes.items() if word in values]
    channels = policy.channels.values()
    named = any(_named(kind, word, policy) for kind in ("channel", "family", "platform"))
    is_python_or_ref = any(word in c.python or channel_has(policy, c, word) for c in channels)
    if not fitting or named or is_python_or_ref:
        return None
    if fitting[1:]:
        raise BadInput(f"Several axes have the value {word}. Write it like {fitting[0]}={word}.")
    return fitting[0]


def _known(kind: str, policy: Policy) -> Collection[str] | None:
    platforms = dict.fromkeys(p for flow in policy.workflows.values() for p in flow.platforms)
    known: dict[str, Collection[str]] = {"channel": policy.channels, "family": policy.families}
    return (known | {"platform": platforms}).get(kind)


def _policy_spelling(name: str, known: Collection[str]) -> str | None:
    """Look a name up in `known`, ignoring case, and return it as it is spelled there."""
    return name if name in known else next((k for k in known if k.lower() == name.lower()), None)


def _named(kind: str, word: str, policy: Policy) -> str | None:
    """Return the policy's name for the channel, family or platform `word`, or None if unknown.

    `kind` says which of the three to look for. A family can also be named by a device or by the
    part before its hyphen, if that is unambiguous.
    """
    found = _policy_spelling(word, _known(kind, policy) or ())
    if found or kind != "family":
        return found
    fitting = [
        name
        for name, family in policy.families.items()
        if _policy_spelling(word, [name.partition("-")[0], *family.devices])
    ]
    return fitting[0] if len(fitting) == 1 else None


def _variable(name: str, takes: Sequence[str], policy: Policy, others: Sequence[str]) -> str:
    tables = [policy.variables, *(channel.variables for channel in policy.channels.values())]
    variables = [name for table in tables for name in table if "variable" in takes]
    if found := _policy_spelling(name, variables):
        return found
    raise BadInput(f"Unknown argument {name[:80]!r}. {suggest(name, [*others, *variables])}")


def _kind_of(word: str, takes: Sequence[str], policy: Policy, heads: Collection[str]) -> str:
    for_pulls = pull_channels(policy) if heads and "ref" in takes else {}
    if word not in for_pulls and any(channel_has(policy, c, word) for c in for_pulls.values()):
        return "ref"
    is_sha = _SHA.fullmatch(word)
    fits = {kind: _named(kind, word, policy) for kind in takes}
    guesses = {
        "commit": is_sha and (not word.isdigit() or any(h.startswith(word) for h in heads)),
        "run": _RUN.fullmatch(word),
        "python": re.fullmatch(r"(?i)(py(thon)?)?3\.\d+t?", word),
        "ref": "/" in word or any(channel_has(policy, c, word) for c in policy.channels.values()),
    }
    for kind, fit in (*fits.items(), *guesses.items(), ("commit", is_sha)):
        if fit and kind in takes:
            return kind
    if _named("family", word, policy):
        raise BadInput(f"This command is for whole runs, so it takes no family such as {word!r}.")
    names = [name for kind in takes for name in _known(kind, policy) or ()]
    refs = (ref for channel in policy.channels.values() for ref in channel.refs if "ref" in takes)
    ref = next((ref for ref in refs if ref.endswith(f"/{word}")), None)
    hint = f"Did you mean '{ref}'?" if ref else suggest(word, names)
    raise BadInput(f"Unknown word {word[:80]!r}. {hint}")


def _checked(kind: str, value: str, policy: Policy) -> str:
    if (known := _known(kind, policy)) is not None:
        if found := _named(kind, value, policy):
            return found
        raise BadInput(f"Unknown {kind} {value[:80]!r}. {suggest(value, known)}")
    if kind == "python":
        return check_python(re.sub(r"^py(thon)?", "", value.lower()))
    if kind == "run" and (run := _RUN.fullmatch(value)):
        return run[1]
    if kind == "commit" and _SHA.fullmatch(value):
        return value.lower()
    if kind in ("run", "commit"):
        form = "a run's id or URL" if kind == "run" else "a commit's SHA of at least 7 digits"
        raise BadInput(f"{value[:80]!r} is not {form}.")
    return check_ref(value)


def _onward(text: str, policy: Policy) -> Arguments | None:
    """Parse `RECEIPT --to CHANNEL`, the form of `promote` for an onward channel.

    Return None for any other text, such as a run id followed by a reason that starts with "to".
    """
    text = " ".join(text.split())
    found = re.match(rf"(?i)(?:receipt[ =:]+)?(\S+) ({_DASHES}?)to[ =:]+(\S+)(.*)", text)
    if found is None:
        if _RECEIPT.match(text.lstrip(QUOTES)):
            raise BadInput("Name the channel that takes this release, as in `--to stable`.")
        return None
    name, word = (found[n].strip(QUOTES + ",;:.!") for n in (1, 3))
    run, channel = _RUN.fullmatch(name), _policy_spelling(word, policy.channels)
    is_onward = found[2] or (channel and policy.channels[channel].takes_from)
    if not (_RECEIPT.match(name) or (run and is_onward)):
        return None
    values = {"receipt": [run[1] if run else name], "to": [_checked("channel", word, policy)]}
    return Arguments(values, reason=_reason(found[4]))


def _reason(text: str) -> str:
    reason = re.sub(r"(?i)^[\s:,;\u2013\u2014-]*(reason\s*[=:]\s*)?", "", text)
    return reason.strip(QUOTES + " ")[:300]


def _target_and_reason(text: str, kind: str, policy: Policy) -> Arguments:
    """Parse `[TARGET] REASON`, where the target is a channel, run or receipt, as `kind` says."""
    found = Arguments()
    keys = "receipt|run" if kind == "receipt" else kind
    keyed = re.match(rf"(?i){_DASHES}?(?:{keys})(?:\s*[=:]\s*|\s+)", text)
    first, _, rest = " ".join(text[keyed.end() if keyed else 0 :].split()).partition(" ")
    word = first.strip(QUOTES + ",;:.!")
    run = _RUN.fullmatch(word)
    if kind == "receipt" and word:
        found.add(kind, run[1] if run else word)
    elif keyed or (run if kind == "run" else _policy_spelling(word, policy.channels)):
        found.add(kind, _checked(kind, word, policy))
    else:
        rest = f"{first} {rest}"
        if kind == "channel":
            _refuse_stray_channel(rest, policy)
    found.reason = _reason(rest)
    return found


def _refuse_stray_channel(reason: str, policy: Policy) -> None:
    """Raise BadInput if a word in a command's free-text reason resembles a channel's name.

    The author may have meant the command to act on that channel.
    """
    names = {name.lower(): name for name in policy.channels}
    for word in re.findall(r"[\w+-]+(?:\.[\w+-]+)*", reason.lower()):
        if near := get_close_matches(word, names, n=1, cutoff=0.8):
            raise BadInput(f"Name the channel first. Did you mean '{names[near[0]]}'?")
