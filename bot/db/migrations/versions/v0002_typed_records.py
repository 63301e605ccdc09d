"""Convert builds and promotions to schema version 2, and give some kinds of note their own table.

A row that cannot be converted is logged, and kept unchanged in the notes table under a kind that
starts with `unmigrated-`.
"""

import json
import re
import tomllib
import zlib
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from alembic import op

from bot.logs import log

revision = "0002"
down_revision = "0001"

Body = dict[str, Any]
_NOTE = sa.table("app_note", *map(sa.column, ("kind", "scope", "id", "expires_at", "body")))
_NUMBERS = ("run_id", "id", "number")
_NUMBER = "0|[1-9][0-9]{0,17}"
_REPOSITORY, _CHANNEL = "(?P<repository>[^/]+/[^/]+)", "(?P<channel>[^/]+)"
_REF = f"{_REPOSITORY}/{_CHANNEL}/(?P<workflow>[^ ]+) (?P<ref>.*)"
# For each kind of note: its table, and its primary key as it stands in the scope and in the id.
_TABLES = {
    "check": ("app_check", f"{_REPOSITORY}/(?P<sha>.*)", "(?P<external_id>[^ ]*) (?P<name>.*)"),
    "artifact": ("app_artifact", f"{_REPOSITORY}/(?P<run_id>{_NUMBER})", f"(?P<id>{_NUMBER})"),
    "outcomes": ("app_outcomes", _REF, f"(?P<run_id>{_NUMBER})"),
    "last-release": ("app_last_release", _REF, "(?P<python>.*)"),
    "retry-ticket": (
        "app_retry_budget",
        f"{_REPOSITORY}/{_CHANNEL}/(?P<day>.*)",
        f"(?P<number>{_NUMBER})",
    ),
    "pull": ("app_pull", _REPOSITORY, f"(?P<number>{_NUMBER})"),
    "merge-group": ("app_merge_group", _REPOSITORY, "(?P<branch>.*)"),
}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


def upgrade() -> None:
    platforms: dict[object, str] = {}  # By a build's id, and by its repository and run.

    @cache
    def workflows(sha256: str) -> Any:
        text = sa.select(_NOTE.c.body).filter_by(kind="policy", scope=sha256)
        return tomllib.loads(json.loads(op.get_bind().scalar(text))["text"])["workflows"]

    def build(old: Body) -> Body:
        platform = workflows(old["policy_sha256"])[old["workflow"]]["platform"]
        new = _build(old, platform)
        platforms[new["id"]] = platforms[new["repository"], new["run_id"]] = platform
        return new

    def promotion(old: Body) -> Body:
        at = old["receipt"] and datetime.fromisoformat(old["receipt"]["promoted_at"]).timestamp()
        cells = [_cell(platforms[old["build_id"]], each) for each in old["cells"]]
        return old | {"cells": cells, "released_at": at, "is_yanked": bool(old["yanked"])}

    def outcomes(old: Body) -> Body:
        platform = platforms[old["repository"], old["run_id"]]
        return old | {"jobs": [_job_outcome(each, platform) for each in old.pop("sightings")]}

    def command(old: Body) -> Body:
        builds = old.pop("builds")
        planned = [] if old["subject"] else [build(each) for each in builds]
        return old | {"schema_version": 2, "ids": [b["id"] for b in builds], "planned": planned}

    _rewrite("app_build", build, {"kind": sa.Text(), "follows": sa.Text()})
    op.create_index("ix_app_build_follows", "app_build", ["follows"])
    _rewrite("app_promotion", promotion, {"is_yanked": sa.Boolean(), "released_at": sa.Double()})
    for kind in _TABLES:
        _move_notes(kind, outcomes if kind == "outcomes" else dict)
    for note in op.get_bind().execute(sa.select(_NOTE).filter_by(kind="command-builds")).all():
        key = {"kind": note.kind, "scope": note.scope, "id": note.id}
        try:
            body = json.dumps(command(json.loads(note.body)))
        except _MALFORMED as error:
            _keep_unmigrated(error, **note._asdict())
            op.execute(_NOTE.delete().filter_by(**key))
        else:
            op.execute(_NOTE.update().filter_by(**key).values(body=body))


def _keep_unmigrated(error: Exception, kind: str, **note: Any) -> None:
    log.error("row not migrated", kind=kind, scope=note["scope"], id=note["id"], error=repr(error))
    op.execute(_NOTE.insert().values(kind=f"unmigrated-{kind}", **note))


def _cell(platform: str, pair: list[str]) -> Body:
    return {"platform": platform, "python": pair[0], "ref": pair[1]}


def _build(old: Body, platform: str) -> Body:
    def take(*names: str) -> Body:
        return {name: old.pop(name) for name in names}

    unplanned = old["state"] == "refused" and not old["sent_at"]
    kind = "follow-up" if old["follows"] else "unplanned" if unplanned else "build"
    state = "cancelling" if old.pop("cancelling") else "cancelled"
    cancellation = {"state": state, "reason": old.pop("cancelled")}
    parts: Body = {
        "cells": [_cell(platform, each) for each in old["cells"]],
        "diagnoses": [each | {"cell": _cell(platform, each["cell"])} for each in old["diagnoses"]],
        "cancellation": cancellation if old.pop("stopped") else None,
        "dispatch": take("inputs", "sent_at", "accepted"),
        "request": take("trigger", "actor", "variables", "custom", "source_sha"),
        "retry_log": take("reruns", "requeued", "not_retried"),
    }
    for cell in old["verdict"]["cells"] if old["verdict"] else ():
        # A target had one test job, whose fields are now those of a leg.
        cell["targets"] = [
            {"family": each["family"], "outcome": each["outcome"], "legs": [each]}
            for each in cell["targets"]
        ]
    parts["request"]["families"] = old["families"]
    parts["retry_log"]["requests"] = old.pop("retry_requests")
    return old | parts | {"schema_version": 2, "kind": kind, "rule": old["follow_up"]}


def _job_outcome(old: Body, platform: str) -> Body:
    causes = []
    for text in old["flaky_causes"]:
        step = re.fullmatch("failed in step '(.*)'", text, re.DOTALL)
        causes.append(["TIMED_OUT" if text == "timed out" else "FAILED", step and step[1]])
    return old | {"cell": _cell(platform, old["cell"]), "flaky_causes": causes}


def _rewrite(name: str, convert: Callable[[Body], Body], added: dict[str, Any]) -> None:
    """Add columns and a checksum to a table, and convert its large JSON bodies one at a time."""
    for column, kind in (added | {"checksum": sa.BigInteger()}).items():
        op.add_column(name, sa.Column(column, kind))
    db, table = op.get_bind(), sa.table(name, *map(sa.column, ("id", "body", "checksum", *added)))
    for row in db.scalars(sa.select(table.c.id)).all():
        old = db.scalar(sa.select(table.c.body).filter_by(id=row))
        try:
            new = convert(json.loads(old))
        except _MALFORMED as error:
            _keep_unmigrated(error, name, scope="", id=row, body=old)
            db.execute(table.delete().filter_by(id=row))
            continue
        body = json.dumps(new | {"schema_version": 2})
        values = {each: new[each] for each in added} | {"checksum": zlib.crc32(body.encode())}
        db.execute(table.update().filter_by(id=row).values(body=body, **values))
    # So a replica of the last release, which does not know the column, can add no old body.
    with op.batch_alter_table(name) as change:
        change.alter_column("checksum", nullable=False)


def _key(pattern: str, text: str) -> Body:
    if not (found := re.fullmatch(pattern, text, re.DOTALL)):
        raise ValueError(f"{text!r} does not fit {pattern}")
    return {k: int(v) if k in _NUMBERS else v for k, v in found.groupdict().items()}


def _move_notes(kind: str, convert: Callable[[Body], Body]) -> None:
    name, in_scope, in_id = _TABLES[kind]
    columns: list[sa.Column[Any]] = [
        sa.Column(each, sa.BigInteger() if each in _NUMBERS else sa.Text(), primary_key=True)
        for each in re.compile(in_scope + in_id).groupindex
    ]
    if kind != "last-release":
        columns.append(sa.Column("expires_at", sa.Double(), nullable=False, index=True))
    table = op.create_table(name, *columns, sa.Column("body", sa.Text(), nullable=False))
    db, ours = op.get_bind(), _NOTE.c.kind == kind
    for scope, note_id in db.execute(sa.select(_NOTE.c.scope, _NOTE.c.id).where(ours)).all():
        note = db.execute(sa.select(_NOTE).filter_by(kind=kind, scope=scope, id=note_id)).one()
        try:
            row = _key(in_scope, scope) | _key(in_id, note_id)
            body = json.dumps(convert(json.loads(note.body) | row))
        except _MALFORMED as error:
            _keep_unmigrated(error, **note._asdict())
            continue
        expiry = {"expires_at": note.expires_at} if "expires_at" in table.c else {}
        db.execute(table.insert().values(body=body, **row, **expiry))
    db.execute(_NOTE.delete().where(ours))
