"""Alembic's entry. `bot.db.connection.migrate` hands it an open transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="app_version",
    transactional_ddl=True,
)
context.run_migrations()
