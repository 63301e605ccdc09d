"""Record when each timer was set, so that a clock that has gone back can be noticed."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("app_work", sa.Column("set_at", sa.Double()))
    op.create_index("ix_app_work_set_at", "app_work", ["set_at"])
