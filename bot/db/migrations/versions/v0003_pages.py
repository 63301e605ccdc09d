"""Add tables for the release index's pages and links. The server fills them from receipts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, own in (("app_page", []), ("app_link", ["name"])):
        keys = (sa.Column(each, sa.Text, primary_key=True) for each in ["store", "folder", *own])
        op.create_table(name, *keys, sa.Column("body", sa.Text, nullable=False))
