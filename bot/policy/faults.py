"""The valid placeholders of a policy, and the messages for unknown names."""

from collections.abc import Collection, Iterable, Iterator

from bot.document import KeyPath
from bot.errors import suggest
from bot.policy.patterns import ANY, placeholders

Faults = Iterator[tuple[KeyPath, str]]

_OF_CELL = ("platform", "python", "ref")
_OF_ANY_DISPATCH = (*_OF_CELL, "families", "channel", "id", "sha", "source_repository")
JOB_PLACEHOLDERS = (*_OF_CELL, "family", "runner", ANY)
INPUT_PLACEHOLDERS = (*_OF_ANY_DISPATCH, "tested", "head_repository", "head_sha")
FOLLOW_UP_PLACEHOLDERS = (*_OF_ANY_DISPATCH, "family", "runner", "run_id", "version", "index_url")
RECEIPT = "receipt"
"""The placeholder for a receipt's id in a follow-up with `per = "promotion"`.

The name is not reserved, so an axis or a variable may have it too.
"""


def unknown(place: KeyPath, kind: str, names: Iterable[str], known: Collection[str]) -> Faults:
    for name in names:
        if name not in known:
            yield place, f"unknown {kind} '{name}'. {suggest(name, sorted(known))}"


def unknown_placeholders(place: KeyPath, template: str, known: Iterable[str]) -> Faults:
    used = [f"{{{name}}}" for name in placeholders(template)]
    return unknown(place, "placeholder", used, [f"{{{name}}}" for name in known])
