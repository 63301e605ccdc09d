"""Batched plain SQL for storing webhook deliveries, the server's hottest path.

SQLAlchemy's own handling of many rows would cost more than the database's work on them.
"""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

from bot.db.schema import delivery

_ROWS = 200
_Insert = tuple[str, tuple[str, ...]]
"""An INSERT statement with `{}` in place of its rows, and the PostgreSQL type of each column."""
_DELIVER: _Insert = (
    """
INSERT INTO app_delivery (id, key, message, received_at, handled) {} ON CONFLICT DO NOTHING
""",
    ("text", "text", "text", "float8", "boolean"),
)
_MARK: _Insert = (
    """
INSERT INTO app_work (key, queued_at, due_at, set_at) {} ON CONFLICT (key) DO UPDATE
SET queued_at = coalesce(app_work.queued_at, excluded.queued_at),
    due_at = coalesce(excluded.due_at, app_work.due_at),
    set_at = coalesce(excluded.set_at, app_work.set_at)
WHERE excluded.queued_at IS NOT NULL AND app_work.queued_at IS NULL
   OR excluded.due_at IS NOT NULL AND (app_work.due_at IS NULL OR app_work.due_at > excluded.due_at)
RETURNING key
""",
    ("text", "float8", "float8", "float8"),
)
_RETIRE = "UPDATE app_delivery SET handled = true, message = '' WHERE id IN (SELECT value FROM {})"


def deliver(db: sa.Connection, messages: Sequence[tuple[str, str, str, float]]) -> set[str]:
    """Store (id, key, message, time) rows, skipping duplicates. Returns the ids not yet handled."""
    waiting: set[str] = set()
    for rows in _in_lock_order([(*message, False) for message in messages]):
        ids = [row[0] for row in rows]
        if _execute(db, _DELIVER, rows).rowcount == len(rows):
            waiting.update(ids)
        else:
            unread = delivery.c.id.in_(ids) & ~delivery.c.handled
            waiting.update(db.scalars(sa.select(delivery.c.id).where(unread)))
    return waiting


def mark(db: sa.Connection, due: dict[str, float | None], now: float) -> list[str]:
    """Schedule each work-queue key for its time in `due`, or queue it now if that is None.

    An earlier timer is kept. Returns the keys that this call queued.
    """
    marks = [
        (key, now, None, None) if at is None else (key, None, at, now) for key, at in due.items()
    ]
    changed = [key for rows in _in_lock_order(marks) for key in _execute(db, _MARK, rows).scalars()]
    return [key for key in changed if due[key] is None]


def retire(db: sa.Connection, ids: Sequence[str]) -> None:
    """Mark work-queue messages as handled, and erase their content."""
    # Passing the ids as one JSON parameter lets the driver reuse the prepared statement.
    postgres = db.dialect.name == "postgresql"
    listed = "jsonb_array_elements_text(%s::jsonb)" if postgres else "json_each(?)"
    db.exec_driver_sql(_RETIRE.format(listed), (json.dumps(ids),))


def _in_lock_order(rows: Sequence[tuple[Any, ...]]) -> list[list[tuple[Any, ...]]]:
    """Sort rows by key and split them into batches. A fixed locking order prevents deadlocks."""
    ordered = sorted(rows, key=lambda row: row[0])
    return [ordered[start : start + _ROWS] for start in range(0, len(rows), _ROWS)]


def _execute(
    db: sa.Connection, insert: _Insert, rows: list[tuple[Any, ...]]
) -> sa.CursorResult[Any]:
    sql, types = insert
    if db.dialect.name == "postgresql":
        # One text for any number of rows, so that the driver and the server prepare it once.
        columns = ",".join(f"(r->>{place})::{name}" for place, name in enumerate(types))
        select = f"SELECT {columns} FROM jsonb_array_elements(%s::jsonb) AS r"
        return db.exec_driver_sql(sql.format(select), (json.dumps(rows),))
    values = ",".join([f"({','.join('?' * len(types))})"] * len(rows))
    return db.exec_driver_sql(sql.format(f"VALUES {values}"), tuple(chain.from_iterable(rows)))
