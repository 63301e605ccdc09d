"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "app_build",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("pull", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_app_build_channel", "app_build", ["repository", "channel", "created_at"])
    op.create_index("ix_app_build_commit", "app_build", ["commit"])
    op.create_index("ix_app_build_pull", "app_build", ["pull"])
    op.create_index("ix_app_build_run", "app_build", ["repository", "run_id"], unique=True)
    op.create_index("ix_app_build_state", "app_build", ["state"])
    op.create_table(
        "app_delivery",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("handled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_app_delivery_mailbox", "app_delivery", ["key", "handled", "received_at"])
    op.create_index("ix_app_delivery_received_at", "app_delivery", ["received_at"])
    op.create_table(
        "app_note",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "scope", "id"),
    )
    op.create_index("ix_app_note_expires_at", "app_note", ["expires_at"])
    op.create_table(
        "app_promotion",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("build_id", sa.Text(), nullable=False),
        sa.Column("store", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_app_promotion_build_id", "app_promotion", ["build_id"])
    op.create_index(
        "ix_app_promotion_channel", "app_promotion", ["repository", "channel", "created_at"]
    )
    op.create_index("ix_app_promotion_state", "app_promotion", ["state"])
    op.create_table(
        "app_replica",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "app_work",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_app_work_due_at", "app_work", ["due_at"])
    op.create_index("ix_app_work_queued_at", "app_work", ["queued_at"])
    op.create_index("ix_app_work_started_at", "app_work", ["started_at"])
