"""A promotion's details, which are public, no longer repeat who held or discarded it, or why.

Each hold stays in the log of holds, and each discard in its promotion. A discard also gets a note,
and the checks that showed a reason are written again.
"""

import json
import re
import zlib

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_PROMOTION = sa.table("app_promotion", *map(sa.column, ("id", "state", "body", "checksum")))
_NOTE = sa.table("app_note", *map(sa.column, ("kind", "scope", "id", "body")))
_WORK = sa.table("app_work", sa.column("key"), sa.column("due_at"))


def upgrade() -> None:
    db, discards = op.get_bind(), {}
    affected = _PROMOTION.c.state.in_(("held", "expired", "discarded"))
    for row in db.execute(sa.select(_PROMOTION.c.id, _PROMOTION.c.body).where(affected)).all():
        body = json.loads(row.body)
        details = body.get("details", [])
        body["details"] = [
            re.sub(r"(?s)^.*? holds channel (\S+): .*", r"Channel \1 is on hold.", each)
            for each in details
        ]
        if decision := body.get("discarded"):
            body["details"] = ["A maintainer discarded it."]
            where = {name: body[name] for name in ("repository", "channel", "run_id", "build_id")}
            key = body["repository"], f"{body['channel']} {body['run_id']}"
            discards[key] = json.dumps(where | decision | {"action": "discard"})
        text = json.dumps(body)
        change = _PROMOTION.update().filter_by(id=row.id)
        db.execute(change.values(body=text, checksum=zlib.crc32(text.encode())))
        if body["details"] != details:
            check = f"check:{body['repository']}:{body['build_id']}"
            if not db.execute(_WORK.update().filter_by(key=check).values(due_at=0)).rowcount:
                db.execute(_WORK.insert().values(key=check, due_at=0))
    for (scope, name), text in discards.items():
        db.execute(_NOTE.insert().values(kind="discard", scope=scope, id=name, body=text))
