"""The tables. DBOS keeps its own in the same database, so ours start with `app_`."""

import sqlalchemy as sa

metadata = sa.MetaData()

delivery = sa.Table(
    "app_delivery",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False, index=True),
    sa.Column("handled", sa.Boolean, nullable=False),
    sa.Index("ix_app_delivery_mailbox", "key", "handled", "received_at"),
)

work = sa.Table(
    "app_work",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("queued_at", sa.Double, index=True),
    sa.Column("started_at", sa.Double, index=True),
    sa.Column("due_at", sa.Double, index=True),
    sa.Column("failures", sa.Integer, nullable=False, server_default="0"),
    sa.Column("error", sa.Text),
)

replica = sa.Table(
    "app_replica",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
)

build = sa.Table(
    "app_build",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("repository", sa.Text, nullable=False),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("run_id", sa.BigInteger),
    sa.Column("commit", sa.Text, index=True),
    sa.Column("pull", sa.Integer, index=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("ix_app_build_run", "repository", "run_id", unique=True),
    sa.Index("ix_app_build_channel", "repository", "channel", "created_at"),
)

promotion = sa.Table(
    "app_promotion",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("repository", sa.Text, nullable=False),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("build_id", sa.Text, nullable=False, index=True),
    sa.Column("store", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("ix_app_promotion_channel", "repository", "channel", "created_at"),
)

note = sa.Table(
    "app_note",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, index=True),
    sa.Column("body", sa.Text, nullable=False),
)
