"""The App's permissions and events: what `setup` asks for, and what `doctor` expects."""

from collections.abc import Iterator
from typing import NamedTuple

from bot.doctor.finding import Finding, Level
from bot.model import Model


class Permission(NamedTuple):
    level: str
    purpose: str


PERMISSIONS = {
    "actions": Permission("write", "read, dispatch, re-run and cancel runs"),
    "checks": Permission("write", "report verdicts"),
    "contents": Permission("read", "read the policy and see pushes"),
    "issues": Permission("write", "hear commands and keep the tracking issue"),
    "merge_queues": Permission("read", "report to merge queues"),
    "metadata": Permission("read", "look up who may give a command"),
    "pull_requests": Permission("write", "comment on pull requests and label them"),
}
EVENTS = (
    "check_run",
    "check_suite",
    "create",
    "issue_comment",
    "merge_group",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "push",
    "workflow_job",
    "workflow_run",
)

_OPTIONAL = {
    "merge_queues": "",
    "merge_group": "",
    "pull_request_review": "A command in a review's body goes unanswered.",
    "pull_request_review_comment": "A command in a review's inline comment goes unanswered.",
}
"""The optional App permissions and events, each with what fails without it ("" for no remark)."""
_SENT_TO_CHECK_WRITERS = ("check_run", "check_suite")
_RANKS = {"read": 1, "write": 2, "admin": 3}
_SETTINGS = "under 'Permissions & events' in the App's settings"


class Grant(Model):
    """The permissions and events that a GitHub App requests, or that an installation accepted."""

    permissions: dict[str, str]
    events: tuple[str, ...]
    html_url: str
    suspended_at: str | None = None

    def allows(self, name: str, level: str) -> bool:
        return _RANKS.get(self.permissions.get(name, ""), 0) >= _RANKS[level]

    def hears(self, event: str) -> bool:
        is_automatic = event in _SENT_TO_CHECK_WRITERS and self.allows("checks", "write")
        return is_automatic or event in self.events


def access_findings(app: Grant, installation: Grant, *, shadow: bool) -> Iterator[Finding]:
    accept = f"The App asks for it. Accept the request at {installation.html_url}."
    if installation.suspended_at:
        remedy = f"Unsuspend it at {installation.html_url}."
        yield Finding("error", "suspended", "App", "The installation is suspended.", remedy)
    for name, need in PERMISSIONS.items():
        if not installation.allows(name, need.level):
            can_wait = shadow and installation.allows(name, "read")
            yield Finding(
                "warning" if can_wait else _level(name),
                "permission_missing",
                "App",
                f"It lacks the permission {name}: {need.level}, to {need.purpose}.",
                accept if app.allows(name, need.level) else f"Grant it {_SETTINGS}.",
            )
    for event in EVENTS:
        if not installation.hears(event):
            remedy = accept if app.hears(event) else f"Subscribe to it {_SETTINGS}."
            message = f"It does not get the event {event}. {_OPTIONAL.get(event, '')}".strip()
            yield Finding(_level(event), "event_missing", "App", message, remedy)
    for name, level in installation.permissions.items():
        needed = _RANKS[PERMISSIONS[name].level] if name in PERMISSIONS else 0
        if _RANKS.get(level, 0) > needed:
            message = f"It has the permission {name}: {level}, which wheelgate never uses."
            yield Finding("warning", "permission_unused", "App", message, f"Lower it {_SETTINGS}.")


def delivery_findings(status: int | None) -> Iterator[Finding]:
    """Warn if the latest webhook failed. `status` is 0 for no answer, None if none was sent."""
    if status is None or 200 <= status < 300:
        return
    remedy = "Start `wheelgate serve`, and point the App's webhook URL at its /webhook."
    if status in (401, 403):
        remedy = "Set WHEELGATE_WEBHOOK_SECRET to the App's webhook secret."
    message = f"GitHub's latest webhook got {f'status {status}' if status else 'no answer'}."
    yield Finding("warning", "webhook_failing", "App", message, remedy)


def _level(name: str) -> Level:
    return "warning" if name in _OPTIONAL else "error"
