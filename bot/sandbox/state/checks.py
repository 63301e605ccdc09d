"""The App's check suites and check runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.sandbox.shapes import checks as shapes
from bot.sandbox.shapes.common import Json

if TYPE_CHECKING:
    from bot.sandbox.state.git import FakeCommit
    from bot.sandbox.state.repository import FakeRepo

STALE_SECONDS = 14 * 86_400
WORST_FIRST = ("action_required", "cancelled", "timed_out", "failure", "stale", "success")


class FakeSuite:
    def __init__(self, repo: FakeRepo, commit: FakeCommit, branch: str | None) -> None:
        self.repo = repo
        self.id = repo.github.next_id()
        self.commit = commit
        self.branch = branch
        self.created_at = repo.github.now()

    @property
    def checks(self) -> list[FakeCheck]:
        return [check for check in self.repo.checks if check.suite is self]

    @property
    def latest(self) -> list[FakeCheck]:
        return list({check.name: check for check in self.checks}.values())

    @property
    def status(self) -> str:
        statuses = {check.status for check in self.latest} or {"queued"}
        return statuses.pop() if len(statuses) == 1 else "in_progress"

    @property
    def conclusion(self) -> str | None:
        if self.status != "completed":
            return None
        conclusions = {check.conclusion for check in self.latest}
        return next((worst for worst in WORST_FIRST if worst in conclusions), "neutral")

    def add_check(self, fields: Json) -> FakeCheck:
        check = FakeCheck(self, fields["name"])
        self.repo.checks.append(check)
        check.write(fields)
        return check

    def request(self, user: str, action: str = "requested") -> None:
        if self.repo.github.permissions.get("checks") == "write":
            self.announce(action, user)

    def rerequest(self, user: str = "octocat") -> None:
        """Simulate a user pressing "Re-run all checks" on the check suite."""
        self.request(user, "rerequested")

    def announce(self, action: str, sender: str) -> None:
        self.repo.emit("check_suite", sender, action=action, check_suite=shapes.suite(self))


class FakeCheck:
    def __init__(self, suite: FakeSuite, name: str) -> None:
        self.suite = suite
        self.repo = suite.repo
        self.id = self.repo.github.next_id()
        self.name = name
        self.head_sha = suite.commit.sha
        self.status = "queued"
        self.conclusion: str | None = None
        self.external_id = ""
        self.details_url = self.repo.github.web_url
        self.output: dict[str, str] = {}
        self.annotations: list[Json] = []
        self.actions: list[dict[str, str]] = []
        self.created_at = self.started_at = self.repo.github.now()
        self.completed_at: int | None = None
        self.writes = 0

    def __repr__(self) -> str:
        return f"<Check {self.name!r} {self.conclusion or self.status}: {self.output.get('title')}>"

    def write(self, fields: Json) -> None:
        """Apply the fields of a create or update request. A completed check stays completed."""
        github, was_completed = self.repo.github, self.status == "completed"
        self.writes += 1
        for key in ("name", "external_id", "details_url", "actions"):
            if key in fields:
                setattr(self, key, fields[key])
        output = dict(fields.get("output", {}))
        self.annotations += output.pop("annotations", [])
        self.output |= output
        if "conclusion" in fields:
            self.status, self.conclusion = "completed", fields["conclusion"]
            self.completed_at = github.now()
        elif not was_completed:
            self.status = fields.get("status", self.status)
        if self.writes == 1:
            self._announce("created", github.bot_login)
        if self.status == "completed" and not was_completed:
            self._announce("completed", github.bot_login)
            if self.suite.status == "completed":
                self.suite.announce("completed", github.bot_login)

    def age(self) -> None:
        now = self.repo.github.now()
        if self.status != "completed" and now - self.created_at >= STALE_SECONDS:
            self.status, self.conclusion, self.completed_at = "completed", "stale", now

    def press(self, label: str, user: str = "octocat") -> None:
        """Simulate a user pressing a button of the check. Buttons appear once it is completed."""
        shown = self.actions if self.status == "completed" else []
        buttons = {action["label"]: action["identifier"] for action in shown}
        if label not in buttons:
            raise LookupError(f"{self!r} shows no button {label!r}, only {list(buttons)}")
        self._announce("requested_action", user, requested_action={"identifier": buttons[label]})

    def rerequest(self, user: str = "octocat") -> None:
        """Simulate a user pressing "Re-run" on the check, which only sends a webhook."""
        self._announce("rerequested", user)

    def _announce(self, action: str, sender: str, **extra: object) -> None:
        self.repo.emit("check_run", sender, action=action, check_run=shapes.check(self), **extra)
