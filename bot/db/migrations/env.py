"""Alembic's entry point. `Connections.migrate` passes it an open transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="app_version",
    transactional_ddl=True,
)
context.run_migrations()
