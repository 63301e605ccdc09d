"""The database tables. Their names start with `app_`, to set them apart from those of DBOS."""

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
    sa.Column("set_at", sa.Double, index=True),
)

replica = sa.Table(
    "app_replica",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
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

search = sa.Table(
    "app_search",
    metadata,
    sa.Column("key_hash", sa.BigInteger, primary_key=True),
    sa.Column("released_at", sa.Double, primary_key=True),
    sa.Column("promotion_id", sa.Text, primary_key=True),
    sqlite_with_rowid=False,
)


def _stateful(name: str, *own: sa.schema.SchemaItem) -> None:
    """Define a table for builds or promotions, with a state column and a checksum of the JSON."""
    sa.Table(
        name,
        metadata,
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("repository", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index(f"ix_{name}_channel", "repository", "channel", "created_at"),
        *own,
    )


def _keyed(name: str, *texts: str, numbers: tuple[str, ...] = (), keep_days: int = 0) -> None:
    """Define a table of JSON values. With `keep_days`, rows expire that long after a write."""
    sa.Table(
        name,
        metadata,
        *(sa.Column(text, sa.Text, primary_key=True) for text in texts),
        *(sa.Column(number, sa.BigInteger, primary_key=True) for number in numbers),
        *([sa.Column("expires_at", sa.Double, nullable=False, index=True)] if keep_days else []),
        sa.Column("body", sa.Text, nullable=False),
        info={"keep_days": keep_days},
    )


_stateful(
    "app_build",
    sa.Column("run_id", sa.BigInteger),
    sa.Column("commit", sa.Text, index=True),
    sa.Column("pull", sa.Integer, index=True),
    sa.Column("kind", sa.Text),
    sa.Column("follows", sa.Text, index=True),
    sa.Index("ix_app_build_run", "repository", "run_id", unique=True),
)
_stateful(
    "app_promotion",
    sa.Column("build_id", sa.Text, nullable=False, index=True),
    sa.Column("store", sa.Text, nullable=False),
    sa.Column("released_at", sa.Double),
    sa.Column("is_yanked", sa.Boolean),
)
_REF = ("repository", "channel", "workflow", "ref")
_keyed("app_check", "repository", "sha", "external_id", "name", keep_days=120)
_keyed("app_artifact", "repository", numbers=("run_id", "id"), keep_days=120)
_keyed("app_outcomes", *_REF, numbers=("run_id",), keep_days=30)
_keyed("app_cell_release", *_REF, "python", "variant")
_keyed("app_retry_budget", "repository", "channel", "day", numbers=("number",), keep_days=2)
_keyed("app_pull", "repository", numbers=("number",), keep_days=120)
_keyed("app_page", "store", "folder")
_keyed("app_link", "store", "folder", "name")
_keyed("app_merge_group", "repository", "branch", keep_days=7)
