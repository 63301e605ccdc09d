"""Internal: the adapter for SQLite and PostgreSQL."""
