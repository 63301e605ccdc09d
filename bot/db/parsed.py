"""Stored JSON as models. A turn reads the same large rows again and again, and parses them once."""

from threading import Lock
from typing import TypeVar

from cachetools import LRUCache, cached

from bot.files import MIB
from bot.model import Model

M = TypeVar("M", bound=Model)

_recent = LRUCache[object, tuple[Model, int]](2 * MIB, getsizeof=lambda each: each[1] + 200)


def parse(model: type[M], body: str) -> M:
    """Found by the whole text, so never stale. Callers share the result, which is immutable."""
    found, _ = _sized(model, body)
    assert isinstance(found, model)
    return found


@cached(_recent, lock=Lock())
def _sized(model: type[Model], body: str) -> tuple[Model, int]:
    return model.model_validate_json(body), len(body)
