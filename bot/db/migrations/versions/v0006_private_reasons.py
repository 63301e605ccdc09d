"""Remove who held or discarded a promotion, and why, from its public details.

GitHub checks that showed a reason are queued to be written again. Who discarded or cancelled a
promotion, and why, stays in its private record and is copied to the notes table. Cached retention
summaries are deleted, and get rebuilt from the receipts.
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
    db.execute(_NOTE.delete().filter_by(kind="retention-summary"))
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
            is_cancel = decision["reason"] == f"Cancelled by {decision['actor']}."
            action = "cancel" if is_cancel else "discard"
            key = body["repository"], f"{body['channel']} {body['run_id']} {action}"
            discards[key] = json.dumps(where | decision | {"action": action})
        text = json.dumps(body)
        change = _PROMOTION.update().filter_by(id=row.id)
        db.execute(change.values(body=text, checksum=zlib.crc32(text.encode())))
        if body["details"] != details:
            check = f"check:{body['repository']}:{body['build_id']}"
            if not db.execute(_WORK.update().filter_by(key=check).values(due_at=0)).rowcount:
                db.execute(_WORK.insert().values(key=check, due_at=0))
    for (scope, name), text in discards.items():
        db.execute(_NOTE.insert().values(kind="discard", scope=scope, id=name, body=text))
