"""Add the index from a released file's search keys to its promotions, and fill it.

The keys are spelled out here, so that later changes to the server leave this step as it is.
A receipt that cannot be read is logged and left out of the index. Its row is not touched.
"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op
from packaging.utils import canonicalize_version, parse_sdist_filename, parse_wheel_filename

from bot.logs import log

revision = "0007"
down_revision = "0006"

_PROMOTION = sa.table("app_promotion", *map(sa.column, ("id", "released_at", "body")))


def upgrade() -> None:
    search = op.create_table(
        "app_search",
        sa.Column("key_hash", sa.BigInteger, primary_key=True),
        sa.Column("released_at", sa.Double, primary_key=True),
        sa.Column("promotion_id", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    db, column = op.get_bind(), _PROMOTION.c
    released = sa.select(column.id, column.released_at).where(column.released_at.is_not(None))
    for promotion_id, at in db.execute(released).all():
        body = db.execute(sa.select(column.body).where(column.id == promotion_id)).scalar_one()
        try:
            files = [f for cell in json.loads(body)["receipt"]["cells"] for f in cell["files"]]
            hashes = {_hash(key) for file in files for key in _keys(file["name"], file["sha256"])}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            log.error("receipt not indexed", id=promotion_id, error=repr(error))
            continue
        row = {"released_at": at, "promotion_id": promotion_id}
        op.bulk_insert(search, [row | {"key_hash": key_hash} for key_hash in hashes])


def _keys(name: str, sha256: str) -> list[str]:
    parse = parse_wheel_filename if name.endswith(".whl") else parse_sdist_filename
    try:
        project, version = parse(name)[:2]
    except ValueError:
        return [name.lower(), sha256]
    versions = map(canonicalize_version, (str(version), version.public))
    return [name.lower(), sha256, *(f"{p}=={v}" for v in versions for p in ("", project))]


def _hash(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big", signed=True)
