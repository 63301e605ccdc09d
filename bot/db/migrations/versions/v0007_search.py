"""Add the index from a released file's search keys to its promotions, and fill it."""

import json

import sqlalchemy as sa
from alembic import op

from bot.wheels.search import keys_of

revision = "0007"
down_revision = "0006"

_PROMOTION = sa.table("app_promotion", *map(sa.column, ("id", "released_at", "body")))


def upgrade() -> None:
    search = op.create_table(
        "app_search",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("released_at", sa.Double, primary_key=True),
        sa.Column("promotion_id", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    db, column = op.get_bind(), _PROMOTION.c
    released = sa.select(column.id, column.released_at).where(column.released_at.is_not(None))
    for promotion_id, at in db.execute(released).all():
        body = db.execute(sa.select(column.body).where(column.id == promotion_id)).scalar_one()
        files = (file for cell in json.loads(body)["receipt"]["cells"] for file in cell["files"])
        keys = {key for file in files for key in keys_of(file["name"], file["sha256"])}
        row = {"released_at": at, "promotion_id": promotion_id}
        op.bulk_insert(search, [row | {"key": key} for key in keys])
