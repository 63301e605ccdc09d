"""The base of every value that is stored or sent as JSON."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """An immutable value that ignores fields which a later release has added."""

    # Validators are built on first use, which keeps the command line's start-up short.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)


class Record(Model):
    """A row of a table. Each column is the attribute of that name, and `body` is the whole."""

    table: ClassVar[str]

    @classmethod
    def parse(cls, body: str) -> Self:
        return cls.model_validate_json(body)


class StateMachine(Record):
    """A record whose state may change only as `transitions` allows."""

    transitions: ClassVar[Mapping[Any, Collection[Any]]]
    state: str

    def may_become(self, state: str) -> bool:
        return state == self.state or state in self.transitions[self.state]
