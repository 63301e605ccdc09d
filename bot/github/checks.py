"""Check runs."""

from typing import Any

from bot.github.model import CheckView
from bot.github.repository import Repository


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


async def update(repository: Repository, check_id: int, view: CheckView) -> None:
    """Update a check, but not its annotations, which GitHub would append to those it has."""
    await repository.patch(f"check-runs/{check_id}", _body(view, annotate=False))


async def newest(
    repository: Repository, sha: str, name: str, external_id: str, app_id: str
) -> tuple[int, bool] | None:
    """The id of this App's newest such check, and whether it is completed."""
    path = f"commits/{sha}/check-runs"
    found = [
        (check["id"], check["status"] == "completed")
        for check in await repository.list(path, "check_runs", check_name=name, filter="all")
        if check["external_id"] == external_id
        and app_id in (str(check["app"]["id"]), check["app"].get("client_id"))
    ]
    return max(found, default=None)
