"""What GitHub says about a run: the gate's only view of the world."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import AwareDatetime

from bot.model import Model
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest


class Step(Model):
    name: str
    conclusion: str | None = None


class Job(Model):
    """A job as GitHub's API and webhooks give it."""

    id: int
    name: str
    status: str
    conclusion: str | None = None
    run_id: int = 0
    run_attempt: int = 1
    html_url: str | None = None
    created_at: AwareDatetime | None = None
    started_at: AwareDatetime | None = None
    completed_at: AwareDatetime | None = None
    runner_name: str | None = None
    steps: tuple[Step, ...] | None = None

    @property
    def done(self) -> bool:
        return self.status == "completed"

    @property
    def succeeded(self) -> bool:
        return self.done and self.conclusion == "success"

    def was_running_at(self, moment: datetime) -> bool:
        if self.started_at is None or moment < self.started_at:
            return False
        return not self.done or (self.completed_at is not None and moment <= self.completed_at)


class Artifact(Model):
    """A manifest or an evidence artifact, with its content or the reason that it has none."""

    id: int
    name: str
    created_at: AwareDatetime | None = None
    manifest: Manifest | None = None
    evidence: Evidence | None = None
    error: str | None = None


@dataclass(frozen=True)
class RunFacts:
    jobs: tuple[Job, ...]
    """Of every attempt."""
    finished: bool
    repository: str = ""
    run_id: int = 0
    attempt: int = 1
    jobs_missing: int = 0
    """How many jobs GitHub counted but did not list."""
    artifacts: tuple[Artifact, ...] | None = None
    """None where nobody looked: such a verdict is about the jobs alone, and promotes nothing."""
    unread: frozenset[int] = frozenset()
    """Jobs that ended after the artifacts were listed."""


class Run(Model):
    """A GitHub Actions run."""

    id: int
    file: str
    title: str
    event: str
    status: str
    attempt: int
    actor: str
    """Who started it, whoever re-ran it."""
    head_repository: str
    head_branch: str | None
    head_sha: str
    url: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    conclusion: str | None = None
    """It never counts for a verdict."""

    @property
    def finished(self) -> bool:
        return self.status == "completed"


PULL_EVENTS = ("pull_request", "merge_group")
