"""Creating, updating and listing GitHub check runs."""

from typing import Any

from pydantic import AwareDatetime

from bot.github.errors import suppress_status
from bot.github.model import CheckView
from bot.github.repository import Repository
from bot.model import Model


class Check(Model):
    """A check run, as read from GitHub."""

    id: int
    name: str
    external_id: str
    completed: bool
    started_at: AwareDatetime | None
    details_url: str
    text: str

    def links_to(self, run_id: int) -> bool:
        return self.details_url.endswith(f"/actions/runs/{run_id}")


def _body(view: CheckView, *, annotate: bool) -> dict[str, Any]:
    output: dict[str, Any] = {"title": view.title, "summary": view.summary, "text": view.text}
    if annotate and view.annotations:
        output["annotations"] = [
            {"path": a.path, "start_line": a.line, "end_line": a.line}
            | {"annotation_level": "failure", "message": a.message}
            for a in view.annotations
        ]
    body: dict[str, Any] = {
        "name": view.name,
        "status": "completed" if view.conclusion else "in_progress",
        "output": output,
        "actions": [button.model_dump() for button in view.buttons],
    }
    optional = {"conclusion": view.conclusion, "details_url": view.details_url}
    return body | {key: value for key, value in optional.items() if value}


async def create(repository: Repository, sha: str, external_id: str, view: CheckView) -> int:
    body = _body(view, annotate=True) | {"head_sha": sha, "external_id": external_id}
    return int((await repository.post("check-runs", body))["id"])


async def update(
    repository: Repository, check_id: int, view: CheckView, external_id: str | None = None
) -> bool:
    """Update a check run, and return whether it is completed. GitHub never reopens a check.

    Annotations are not sent, since GitHub would add them to the existing ones as duplicates.
    """
    body = _body(view, annotate=False) | ({"external_id": external_id} if external_id else {})
    check = await repository.patch(f"check-runs/{check_id}", body)
    return bool(check["status"] == "completed")


async def list_checks(
    repository: Repository, sha: str, app_id: str | None, name: str | None = None
) -> list[Check]:
    """List a commit's checks, oldest first, optionally only those of one App or with one name."""
    query = {"filter": "all"} | ({"check_name": name} if name else {})
    # Every job is a check too, so let GitHub filter by App. That needs a numeric id.
    query |= {"app_id": app_id} if app_id and app_id.isdecimal() else {}
    listed = []
    with suppress_status(404, 422):
        listed = await repository.list(f"commits/{sha}/check-runs", "check_runs", **query)
    return [
        Check(
            id=check["id"],
            name=check["name"],
            external_id=check["external_id"] or "",
            completed=check["status"] == "completed",
            started_at=check["started_at"],
            details_url=check["details_url"] or "",
            text=check["output"]["text"] or "",
        )
        for check in sorted(listed, key=lambda check: check["id"])
        if check["app"] and app_id in (None, str(check["app"]["id"]), check["app"].get("client_id"))
    ]
