"""When each timer was set, which tells if the clock has gone back since."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("app_work", sa.Column("set_at", sa.Double()))
    op.create_index("ix_app_work_set_at", "app_work", ["set_at"])
