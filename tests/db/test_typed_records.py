"""Migration 0002 on rows that the saved databases lack.

`bodies_0001.json` was written by the models of commit 4b1bd8c.
"""

import json
from operator import attrgetter
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from bot.builds.model import Cancellation, RunRecord
from bot.db import connection
from bot.policy.cell import Cell
from bot.releases.model import LastRelease, Promotion
from bot.retries.outcomes import RunOutcomes

OLD = json.loads(Path(__file__).with_name("bodies_0001.json").read_text())
CELLS = (Cell("windows", "3.12", "main"),)
PLACE, REF = "acme/wheels/nightly/wheels", "release/2.14\n x\n"
NOTES = [
    ("policy", "p", "", OLD["policy"]),
    ("outcomes", f"{PLACE} {REF}", "3", OLD["outcomes"]),
    ("last-release", f"{PLACE} {REF}", "3.12\n", OLD["last-release"]),
]
BAD_NOTES = [
    ("outcomes", f"{PLACE} main", "99", OLD["outcomes"]),
    ("pull", "no-repository", "1", {}),
    ("pull", "acme/wheels", "9" * 30, {}),
    ("check", "acme/wheels/sha", "id name", []),
    ("command-builds", "acme/wheels", "comment-1", {}),
]
BUILDS = [OLD[name] for name in ("cancelling", "requeued", "not_retried", "lost")]
BAD_BUILD = OLD["lost"] | {"id": "no-policy", "policy_sha256": "gone"}
BAD_PROMOTION = OLD["unapproved"] | {"id": "no-build", "build_id": "no-policy"}


def insert(db, name, rows):
    table = sa.Table(name, sa.MetaData(), autoload_with=db)
    for row in rows:
        db.execute(table.insert().values({key: row[key] for key in row if key in table.c}))


def as_rows(*bodies):
    return [row | {"created_at": 0, "body": json.dumps(row)} for row in bodies]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def db(request):
    url = "sqlite://"
    if request.param == "postgres":
        url = connection.parse_url(request.getfixturevalue("postgres").new_database())
    engine = sa.create_engine(url)
    with engine.begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "bot.db:migrations")
        command.upgrade(config, "0001")
        insert(db, "app_build", as_rows(BAD_BUILD, *BUILDS))
        insert(db, "app_promotion", as_rows(BAD_PROMOTION, OLD["unapproved"]))
        notes = [
            {"kind": kind, "scope": scope, "id": name, "expires_at": 1, "body": json.dumps(body)}
            for kind, scope, name, body in BAD_NOTES + NOTES
        ]
        insert(db, "app_note", notes)
        command.upgrade(config, "0002")
        yield db
    engine.dispose()


def read(db, model):
    table = "app_last_release" if model is LastRelease else model.table
    return [model.parse(body) for body in db.scalars(sa.text(f"SELECT body FROM {table}"))]


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("cancelling", "cancellation", Cancellation(state="cancelling", reason="Hopeless.")),
        ("requeued", "retry_log.requeued", (1, 3)),
        ("requeued", "cancellation", None),
        ("not_retried", "retry_log.not_retried", "No budget."),
        ("lost", "kind state error cells", ("build", "lost", "No answer.", CELLS)),
        ("unapproved", "state released_at cells", ("unapproved", None, CELLS)),
    ],
)
def test_a_migrated_record_keeps_its_meaning(db, name, field, value):
    records = {record.id: record for record in read(db, RunRecord) + read(db, Promotion)}

    assert attrgetter(*field.split())(records[name]) == value


def test_flaky_causes_become_signatures(db):
    [run] = read(db, RunOutcomes)

    assert run.jobs[0].flaky_causes == (("TIMED_OUT", None), ("FAILED", None), ("FAILED", "a\nb"))


def test_a_key_may_hold_newlines(db):
    [run], [release] = read(db, RunOutcomes), read(db, LastRelease)

    assert (run.ref, release.ref, release.python) == (REF, REF, "3.12\n")


def test_what_cannot_be_converted_is_kept_as_it_was(db):
    notes = db.execute(sa.text("SELECT kind, scope, id, body FROM app_note WHERE kind != 'policy'"))
    bad = [
        *BAD_NOTES,
        ("app_build", "", "no-policy", BAD_BUILD),
        ("app_promotion", "", "no-build", BAD_PROMOTION),
    ]

    assert {tuple(note) for note in notes} == {
        (f"unmigrated-{kind}", scope, name, json.dumps(body)) for kind, scope, name, body in bad
    }
