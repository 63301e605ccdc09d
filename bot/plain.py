"""The base of the job client's JSON formats: dataclasses that work without pydantic.

Jobs thus need no compiled package. The server validates the same classes with pydantic, which reads
the annotations and calls `__post_init__`.
"""

import dataclasses
import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

T = TypeVar("T")
P = TypeVar("P", bound="Plain")


class _FailFast:
    """Makes pydantic stop at a collection's first bad entry, without importing pydantic here."""

    def __get_pydantic_core_schema__(self, source: object, handler: Callable[..., Any]) -> Any:
        return {**handler(source), "fail_fast": True}


Many = Annotated[tuple[T, ...], _FailFast()]
ByName = Annotated[dict[str, T], _FailFast()]
"""A dict with string keys. Validation stops at the first bad entry, to save memory."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plain:
    """An immutable value that is written as JSON."""

    def replace(self: P, **changes: Any) -> P:
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def to_json(self) -> str:
        return json.dumps(self, default=vars, indent=2, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls: type[P], text: str) -> P:
        """Parse JSON without pydantic, ignoring unknown fields. Raises ValueError if invalid."""
        import dacite  # Few jobs read anything back.

        try:
            return dacite.from_dict(cls, json.loads(text), dacite.Config(cast=[tuple]))
        except dacite.DaciteFieldError as error:
            # Its own message quotes the value, which may be a URL with a password.
            raise ValueError(f"{error.field_path} is missing or of the wrong type") from None
        except (TypeError, RecursionError):
            raise ValueError("it has another shape") from None
