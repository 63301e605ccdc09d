"""Builds in parts, whole cells, legs, and a table for each kind of note that was searched."""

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

revision = "0002"
down_revision = "0001"

Body = dict[str, Any]
_NOTE = sa.table("app_note", *map(sa.column, ("kind", "scope", "id", "expires_at", "body")))
_NUMBERS = ("run_id", "id", "number")
_REPOSITORY, _CHANNEL = "(?P<repository>[^/]+/[^/]+)", "(?P<channel>[^/]+)"
_REF = f"{_REPOSITORY}/{_CHANNEL}/(?P<workflow>[^ ]+) (?P<ref>.*)"
# For each kind of note: its table, and its primary key in "SCOPE\nID".
_TABLES = {
    "check": ("app_check", f"{_REPOSITORY}/(?P<sha>.*)\n(?P<external_id>[^ ]*) (?P<name>.*)"),
    "artifact": ("app_artifact", f"{_REPOSITORY}/(?P<run_id>.*)\n(?P<id>.*)"),
    "outcomes": ("app_outcomes", f"{_REF}\n(?P<run_id>.*)"),
    "last-release": ("app_last_release", f"{_REF}\n(?P<python>.*)"),
    "retry-ticket": ("app_retry_budget", f"{_REPOSITORY}/{_CHANNEL}/(?P<day>.*)\n(?P<number>.*)"),
    "pull": ("app_pull", f"{_REPOSITORY}\n(?P<number>.*)"),
    "merge-group": ("app_merge_group", f"{_REPOSITORY}\n(?P<branch>.*)"),
}


def upgrade() -> None:
    platforms: dict[object, str] = {}  # By a build's id, and by its repository and run.

    @cache
    def workflows(sha256: str) -> Any:
        text = sa.select(_NOTE.c.body).filter_by(kind="policy", scope=sha256)
        return tomllib.loads(json.loads(op.get_bind().scalar(text))["text"])["workflows"]

    def build(old: Body) -> Body:
        platform = workflows(old["policy_sha256"])[old["workflow"]]["platform"]
        platforms[old["id"]] = platforms[old["repository"], old["run_id"]] = platform
        return _build(old, platform)

    def promotion(old: Body) -> Body:
        at = old["receipt"] and datetime.fromisoformat(old["receipt"]["promoted_at"]).timestamp()
        cells = [_cell(platforms[old["build_id"]], each) for each in old["cells"]]
        return old | {"cells": cells, "released_at": at, "is_yanked": bool(old["yanked"])}

    def outcomes(old: Body) -> Body:
        platform = platforms[old["repository"], old["run_id"]]
        return old | {"jobs": [_job_outcome(each, platform) for each in old.pop("sightings")]}

    _rewrite("app_build", build, {"kind": sa.Text(), "follows": sa.Text()})
    op.create_index("ix_app_build_follows", "app_build", ["follows"])
    _rewrite("app_promotion", promotion, {"is_yanked": sa.Boolean(), "released_at": sa.Double()})
    for kind, (table, pattern) in _TABLES.items():
        _move_notes(kind, table, re.compile(pattern), outcomes if kind == "outcomes" else dict)
    commands = _NOTE.c.kind == "command-builds"
    for note in op.get_bind().execute(sa.select(_NOTE).where(commands)).all():
        old = json.loads(note.body)
        planned = [] if old["subject"] else [build(each) for each in old["builds"]]
        new = {"schema_version": 2, "ids": [b["id"] for b in old.pop("builds")], "planned": planned}
        update = _NOTE.update().where(commands).filter_by(scope=note.scope, id=note.id)
        op.execute(update.values(body=json.dumps(old | new)))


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
    """Add columns and a checksum, and convert the bodies one at a time, since some are large."""
    for column, kind in (added | {"checksum": sa.BigInteger()}).items():
        op.add_column(name, sa.Column(column, kind))
    db, table = op.get_bind(), sa.table(name, *map(sa.column, ("id", "body", "checksum", *added)))
    for row in db.scalars(sa.select(table.c.id)).all():
        new = convert(json.loads(db.scalar(sa.select(table.c.body).filter_by(id=row))))
        body = json.dumps(new | {"schema_version": 2})
        values = {each: new[each] for each in added} | {"checksum": zlib.crc32(body.encode())}
        db.execute(table.update().filter_by(id=row).values(body=body, **values))
    # So a replica of the last release, which does not know the column, can add no old body.
    with op.batch_alter_table(name) as change:
        change.alter_column("checksum", nullable=False)


def _move_notes(
    kind: str, name: str, key: re.Pattern[str], convert: Callable[[Body], Body]
) -> None:
    columns: list[sa.Column[Any]] = [
        sa.Column(each, sa.BigInteger() if each in _NUMBERS else sa.Text(), primary_key=True)
        for each in key.groupindex
    ]
    if kind != "last-release":
        columns.append(sa.Column("expires_at", sa.Double(), nullable=False, index=True))
    table = op.create_table(name, *columns, sa.Column("body", sa.Text(), nullable=False))
    db, ours = op.get_bind(), _NOTE.c.kind == kind
    for scope, note_id in db.execute(sa.select(_NOTE.c.scope, _NOTE.c.id).where(ours)).all():
        note = db.execute(sa.select(_NOTE).filter_by(kind=kind, scope=scope, id=note_id)).one()
        found = key.fullmatch(f"{scope}\n{note_id}")
        assert found, f"note {kind} {scope} {note_id}"
        row = {k: int(v) if k in _NUMBERS else v for k, v in found.groupdict().items()}
        body = json.dumps(convert(json.loads(note.body) | row))
        expiry = {"expires_at": note.expires_at} if "expires_at" in table.c else {}
        db.execute(table.insert().values(body=body, **row, **expiry))
    db.execute(_NOTE.delete().where(ours))
