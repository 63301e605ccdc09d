"""Create the tables of builds, promotions, deliveries, notes, replicas and work."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "app_build",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("repository", "channel"),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("run_id", sa.BigInteger),
        sa.Column("commit", sa.Text, index=True),
        sa.Column("pull", sa.Integer, index=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_app_build_channel", "repository", "channel", "created_at"),
        sa.Index("ix_app_build_run", "repository", "run_id", unique=True),
    )
    op.create_table(
        "app_delivery",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("key", "message"),
        sa.Column("received_at", sa.Double, nullable=False, index=True),
        sa.Column("handled", sa.Boolean, nullable=False),
        sa.Index("ix_app_delivery_mailbox", "key", "handled", "received_at"),
    )
    op.create_table(
        "app_note",
        *_texts("kind", "scope", "id", primary_key=True),
        sa.Column("expires_at", sa.Double, index=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "app_promotion",
        sa.Column("id", sa.Text, primary_key=True),
        *_texts("repository", "channel"),
        *_texts("state", "build_id", index=True),
        sa.Column("store", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("ix_app_promotion_channel", "repository", "channel", "created_at"),
    )
    op.create_table(
        "app_replica",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table(
        "app_work",
        sa.Column("key", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Double, index=True) for name in ("queued_at", "started_at", "due_at")),
        sa.Column("failures", sa.Integer, server_default="0", nullable=False),
        sa.Column("error", sa.Text),
    )


def _texts(*names: str, **options: Any) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False, **options) for name in names]
