"""A SQLite or PostgreSQL database as SQL text, and back."""

import re
import sqlite3
import subprocess
from contextlib import closing

import psycopg

from tests.support.postgres import find_postgres

KINDS = ["sqlite", "postgres"]


def dump(url):
    if url.startswith("sqlite"):
        with closing(_open_sqlite(url)) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    command = [find_postgres() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    sql = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Without comments, blank lines, and the commands that only psql knows.
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*)?\n", "", sql)


def execute(url, sql):
    if url.startswith("sqlite"):
        with closing(_open_sqlite(url)) as connection:
            connection.executescript(sql)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(sql)


def _open_sqlite(url):
    return sqlite3.connect(url.removeprefix("sqlite:///"))
