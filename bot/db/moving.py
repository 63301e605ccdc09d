"""Moving a repository's rows, notes and pending work to its new name after a rename."""

import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from bot.db.schema import delivery, metadata, note, work
from bot.work.keys import ReleaseKey
from bot.work.queue import Transaction, Wake

IDENTITY = "identity"
"""The kind of note that maps a repository's name to its id. A rename does not move these notes."""

_BUILD, _PROMOTION = metadata.tables["app_build"], metadata.tables["app_promotion"]
_NAME_FIELDS = ("repository", "head_repository")
_NESTED = ("run", "planned", "proposals")
"""The JSON fields that a rename descends into. Manifests, evidence and receipts never change."""
_BUILD_FIELDS = ("build_id", "follows")


def names_in_use(db: sa.Connection) -> set[str]:
    """Return every repository name under which the notes table has an entry."""
    scopes = db.scalars(sa.select(note.c.scope).distinct())
    return {scope for scope in scopes if re.fullmatch(r"[\w.-]+/[\w.-]+", scope)}


def move(tx: Transaction, old: str, new: str) -> None:
    """Move a repository's data from name `old` to `new`. On a conflict, the row of `new` wins."""
    twins = _twin_builds(tx.db, old, new)
    tx.db.execute(_BUILD.delete().where(_BUILD.c.id.in_(twins)))
    for table in metadata.sorted_tables:
        if "repository" in table.c:
            _move_rows(tx.db, table.c.repository, old, new, twins)
    _move_rows(tx.db, note.c.scope, old, new, twins, note.c.kind != IDENTITY)
    _move_work(tx, old, new)
    stores = sa.select(_PROMOTION.c.store).filter_by(repository=new).distinct()
    tx.wake(*(Wake(ReleaseKey(store)) for store in tx.db.scalars(stores)))


def renamed_body(body: Any, old: str, new: str) -> Any:
    if isinstance(body, list):
        return [renamed_body(item, old, new) for item in body]
    if not isinstance(body, dict):
        return body
    names = {field: new for field in _NAME_FIELDS if body.get(field) == old}
    parts = {field: renamed_body(body[field], old, new) for field in _NESTED if field in body}
    return body | names | parts


def renamed_key(key: str, old: str, new: str) -> str:
    kind, *fields = key.split(":")
    return ":".join([kind, new, *fields[1:]]) if fields[:1] == [old] else key


def _twin_builds(db: sa.Connection, old: str, new: str) -> dict[str, str]:
    """For runs stored under both repository names, map the build id under `old` to `new`'s."""
    twin = _BUILD.alias()
    pairs = sa.select(_BUILD.c.id, twin.c.id).join(twin, twin.c.run_id == _BUILD.c.run_id)
    pairs = pairs.where(_BUILD.c.repository == old, twin.c.repository == new)
    return {row[0]: row[1] for row in db.execute(pairs)}


def _move_rows(
    db: sa.Connection,
    name: sa.ColumnElement[str],
    old: str,
    new: str,
    twins: Mapping[str, str],
    *only: sa.ColumnElement[bool],
) -> None:
    """Rename the repository in a table's rows, one row at a time, since some bodies are large."""
    table = name.table
    ours, others = [name == old, *only], [col for col in table.primary_key if col is not name]
    taken = table.alias()
    same = [taken.c[col.name] == col for col in others]
    db.execute(table.delete().where(*ours, sa.exists().where(taken.c[name.name] == new, *same)))
    row = [name == old, *(col == sa.bindparam(f"key_{col.name}") for col in others)]
    read, write = sa.select(table.c.body).where(*row).with_for_update(), table.update().where(*row)
    for found in db.execute(sa.select(*others).where(*ours)).mappings().all():
        key = {f"key_{column}": value for column, value in found.items()}
        if (stored := db.scalar(read, key)) is None:
            continue
        body = renamed_body(json.loads(stored), old, new)
        links = {f: twins[body[f]] for f in _BUILD_FIELDS if f in table.c and body.get(f) in twins}
        text = json.dumps(body | links, separators=(",", ":"))
        checksum = {"checksum": zlib.crc32(text.encode())} if "checksum" in table.c else {}
        db.execute(write, key | links | checksum | {name.name: new, "body": text})


def _move_work(tx: Transaction, old: str, new: str) -> None:
    """Move pending work and its unread messages to the new name, and queue it to run now.

    Timers are not moved, since each handler sets its timer again when it runs.
    """
    for key in tx.db.scalars(sa.select(work.c.key).order_by(work.c.key)).all():
        if (moved := renamed_key(key, old, new)) != key:
            tx.db.execute(delivery.update().filter_by(key=key, handled=False).values(key=moved))
            tx.db.execute(work.delete().filter_by(key=key))
            tx.wake(Wake(moved))
