"""Add the platform and custom axes to the primary key of the table of each cell's last release."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

KEY = ("repository", "channel", "workflow", "ref", "python")


def upgrade() -> None:
    op.create_table(
        "app_cell_release",
        *(sa.Column(name, sa.Text, primary_key=True) for name in (*KEY, "variant")),
        sa.Column("body", sa.Text, nullable=False),
    )
    columns = ", ".join((*KEY, "body"))
    op.execute(
        f"INSERT INTO app_cell_release ({columns}, variant) "
        f"SELECT {columns}, '' FROM app_last_release"
    )
    op.drop_table("app_last_release")
