"""The base of every value that is stored or sent as JSON."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """An immutable pydantic model. It ignores unknown fields, which a newer wheelgate may write."""

    # Validators are built on first use, which keeps the command line's start-up short.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)


class Record(Model):
    """A model that is stored as a database row.

    The `body` column holds the model as JSON. Each other column copies the attribute of its name.
    """

    table: ClassVar[str]

    @classmethod
    def parse(cls, body: str) -> Self:
        return cls.model_validate_json(body)


class StateMachine(Record):
    """A database record whose `state` may change only as `transitions` allows."""

    transitions: ClassVar[Mapping[Any, Collection[Any]]]
    state: str

    def may_become(self, state: str) -> bool:
        return state == self.state or state in self.transitions[self.state]
