"""The public JSON forms of a channel's state and of a build."""

from collections import Counter
from dataclasses import asdict
from datetime import datetime
from typing import Any, get_args

from bot.gate.verdict import Outcome
from bot.releases.model import Promotion
from bot.status.board import Board
from bot.status.night import Fate
from bot.status.summary import BuildSummary
from bot.words import stamp


def channel_json(board: Board, now: datetime, has_token: bool = False) -> dict[str, Any]:
    """Return a channel's state for /status.json.

    Who put the channel on hold, and why, is included only if the caller has the dashboard token.
    """
    run, good, last, hold = board.latest_run, board.latest_good, board.last_promotion, board.hold
    actor, reason = (hold.actor, hold.reason) if hold and has_token else (None, None)
    return {
        "release_url": board.channel.release_url,
        "stale": board.is_stale(now),
        "hold": hold and {"actor": actor, "reason": reason, "at": stamp(hold.at)},
        "in_flight": len(board.in_flight),
        "latest_night": _latest_night(board) if board.nights else None,
        "latest_run": run and build_json(run),
        "latest_good": good and build_json(good),
        "last_promotion": last and _promotion(last),
        "waiting": list(map(_promotion, board.waiting)),
        "ready": [
            {"id": r.receipt.id, "due": r.due and stamp(r.due), "obstacles": r.obstacles}
            for r in board.ready
        ],
        "repairs": [repair.model_dump() | {"at": stamp(repair.at)} for repair in board.repairs],
        "retention": board.retention
        and board.retention.model_dump() | {"at": stamp(board.retention.at)},
        "without_run": list(map(build_json, board.without_run)),
        "blockers": [asdict(blocker) for blocker in board.blockers],
        "policy_lacks": [asdict(gap) for gap in board.gaps],
        "follow_ups": list(map(_follow_up, board.follow_ups)),
    }


def _latest_night(board: Board) -> dict[str, Any]:
    night = max(board.nights)
    fates = Counter(cell.fate for cell in board.cells_of(night))
    return {"date": str(night), "cells": fates.total()} | {f: fates[f] for f in get_args(Fate)}


def build_json(build: BuildSummary) -> dict[str, Any]:
    outcomes = Counter(outcome for cell in build.cells for outcome in cell.outcomes.values())
    return {
        "id": build.id,
        "workflow": build.workflow,
        "created_at": stamp(build.created_at),
        "status": build.state,
        "run_id": build.run_id,
        "run_url": build.url,
        "attempt": build.attempt,
        "verdict": build.verdict,
        "jobs_alone": build.jobs_alone,
        "failed_jobs": build.failed_jobs,
        "error": build.error,
        "notes": build.notes,
        "counts": {outcome: outcomes[outcome] for outcome in get_args(Outcome)},
        "cells": [
            {**c.cell.fields, "state": c.state, "may_ship": c.may_ship, "targets": c.outcomes}
            for c in build.cells
        ],
    }


def _follow_up(build: BuildSummary) -> dict[str, Any]:
    own = {"name": build.follow_up, "subject": build.subject, "follows": build.follows}
    return build_json(build) | own | {"result": build.result}


def _promotion(promotion: Promotion) -> dict[str, Any]:
    return {
        "id": promotion.id,
        "run_id": promotion.run_id,
        "state": promotion.state,
        "at": stamp(promotion.at),
        "cells": [cell.fields for cell in promotion.cells],
        "details": promotion.details,
    }
