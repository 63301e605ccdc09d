"""The fake GitHub's workflow runs, with their attempts, jobs and artifacts."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bot.sandbox.refusal import Refusal
from bot.sandbox.shapes import actions as shapes
from bot.sandbox.shapes.checks import actions_suite
from bot.sandbox.state.endings import ENDINGS, STEP_CANCELLED, STEP_FAILED

if TYPE_CHECKING:
    from bot.sandbox.state.git import FakeCommit
    from bot.sandbox.state.repository import FakeRepo
    from bot.sandbox.state.workflows import FakeWorkflow

DAY = 86_400
MAX_RERUNS = 50
FAILED = {"failure": "failure", "timed_out": "failure", "cancelled": "cancelled"}
"""The conclusions of a failed job, worst first, each with the conclusion that it gives the run."""
Steps = Mapping[str, str | None] | Iterable[tuple[str, str | None]]
"""Each step's name and conclusion, in order."""


@dataclass(eq=False)
class FakeArtifact:
    run: FakeRun = field(repr=False)
    id: int
    name: str
    content: bytes = field(repr=False)
    created_at: int
    expires_at: int

    @property
    def expired(self) -> bool:
        return self.run.repo.github.now() >= self.expires_at

    def expire(self) -> None:
        self.expires_at = self.run.repo.github.now()


@dataclass(eq=False)
class FakeJob:
    run: FakeRun = field(repr=False)
    id: int
    name: str
    labels: list[str]
    needs: list[FakeJob] = field(repr=False)
    attempt: int
    created_at: int
    started_at: int
    """When the job started. For a queued job this is its creation time, as on GitHub."""
    status: str = "queued"
    conclusion: str | None = None
    completed_at: int | None = None
    runner: str | None = None
    steps: list[tuple[str, str | None]] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)
    status_lag: float = 0
    """How many seconds the API keeps showing the job as in progress after it has ended."""
    steps_lag: float = 0
    """How many seconds after the job's end the API lacks the conclusions of all steps but one."""

    def start(self, *, at: float | None = None, runner: str = "runner-1") -> FakeJob:
        self.status, self.runner = "in_progress", runner
        self.started_at = self.run.repo.github.now(at)
        self.run.start(at=at)
        self.announce()
        return self

    def finish(
        self, conclusion: str = "success", *, steps: Steps | None = None, at: float | None = None
    ) -> FakeJob:
        """End the job. A queued job is started first, unless it ends as skipped or cancelled."""
        if self.status == "queued" and conclusion not in ("skipped", "cancelled"):
            self.start(at=at)
        self.status, self.conclusion = "completed", conclusion
        self.completed_at = self.run.updated_at = self.run.repo.github.now(at)
        if steps is not None:
            self.steps = list(steps.items() if isinstance(steps, Mapping) else steps)
        elif self.runner:
            outcome = "cancelled" if conclusion == "timed_out" else conclusion
            self.steps = [("Set up job", "success"), ("Run", outcome), ("Complete job", "success")]
        ends = {"failure": STEP_FAILED, "cancelled": STEP_CANCELLED}
        self.annotations += [ends[end] for _, end in self.steps if end in ends]
        if self.runner and self.run.repo.lag:
            self.status_lag, self.steps_lag = self.run.repo.lag()
        self.announce()
        return self

    def interrupt(self, how: str, name: str = "", *, steps: Steps | None = None) -> FakeJob:
        """End the job abnormally, as by a time-out or a lost runner. `how` is a key of ENDINGS.

        `name` is the user, concurrency group or job that the annotation gives as the cause.
        """
        conclusion, message = ENDINGS[how]
        self.annotations.append(message.format(name))
        if how == "lost" and steps is None:
            steps = {"Set up job": "success", "Run": None}
        return self.finish(conclusion, steps=steps)

    def lags(self, seconds: float) -> bool:
        ended = self.completed_at
        return bool(seconds) and ended is not None and self.run.repo.github.now() < ended + seconds

    def rerun(self, actor: str = "octocat") -> None:
        if self.attempt != self.run.attempt:
            raise Refusal(403, "Only jobs from the current attempt can be re-run")
        self.run.rerun(actor, jobs=[self])

    def announce(self) -> None:
        self.run.repo.emit(
            "workflow_job", self.run.actor, action=self.status, workflow_job=shapes.event_job(self)
        )


@dataclass(eq=False)
class FakeRun:
    workflow: FakeWorkflow = field(repr=False)
    id: int
    number: int
    event: str
    actor: str
    branch: str
    head_repository: FakeRepo
    commit: FakeCommit = field(repr=False)
    inputs: dict[str, str]
    title: str
    created_at: int
    attempt: int = 1
    status: str = "queued"
    conclusion: str | None = None
    all_jobs: list[FakeJob] = field(default_factory=list, repr=False)
    artifacts: list[FakeArtifact] = field(default_factory=list, repr=False)
    unlisted: list[FakeArtifact] = field(default_factory=list, repr=False)
    """Artifacts that stay hidden until the run ends, as on GitHub Enterprise Server."""

    def __post_init__(self) -> None:
        self.repo = self.workflow.repo
        self.head_sha = self.commit.sha
        self.suite_id = self.repo.github.next_id()
        self.url = f"{self.repo.url}/actions/runs/{self.id}"
        self.html_url = f"{self.repo.html_url}/actions/runs/{self.id}"
        self.triggering_actor = self.actor
        self.earlier_attempts: list[dict[str, object]] = []
        self.started_at = self.updated_at = self.created_at

    @property
    def jobs(self) -> list[FakeJob]:
        """The jobs of the latest attempt."""
        return [job for job in self.all_jobs if job.attempt == self.attempt]

    def job(self, name: str) -> FakeJob:
        """The job of the latest attempt that has this name."""
        for job in self.jobs:
            if job.name == _shorten(name):
                return job
        raise LookupError(f"no job {name!r} among {[job.name for job in self.jobs]}")

    def add_job(
        self,
        name: str,
        labels: Iterable[str] = ("ubuntu-latest",),
        *,
        needs: Iterable[FakeJob] = (),
        at: float | None = None,
    ) -> FakeJob:
        now = self.repo.github.now(at)
        job = FakeJob(
            run=self,
            id=self.repo.github.next_id(),
            name=_shorten(name),
            labels=list(labels),
            needs=list(needs),
            attempt=self.attempt,
            created_at=now,
            started_at=now,
        )
        self.all_jobs.append(job)
        job.announce()
        return job

    def upload_artifact(
        self, name: str, content: Mapping[str, bytes | str] | bytes, *, at: float | None = None
    ) -> FakeArtifact:
        """Add an artifact to the run. A mapping of files is zipped; bytes are stored unchanged."""
        if not isinstance(content, bytes):
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
                for filename, data in content.items():
                    archive.writestr(filename, data)
            content = buffer.getvalue()
        github, now = self.repo.github, self.repo.github.now(at)
        artifact = FakeArtifact(self, github.next_id(), name, content, now, now + 90 * DAY)
        (self.unlisted if github.prefix else self.artifacts).append(artifact)
        return artifact

    def start(self, *, at: float | None = None) -> None:
        if self.status == "queued":
            self.status, self.updated_at = "in_progress", self.repo.github.now(at)
            self.announce("in_progress")

    def finish(self, conclusion: str | None = None, *, at: float | None = None) -> None:
        """End the run and cancel its unfinished jobs. `conclusion` defaults to the worst job's."""
        for job in self.jobs:
            if job.status != "completed":
                job.finish("cancelled", at=at)
        outcomes = {job.conclusion for job in self.jobs}
        worst = next((result for end, result in FAILED.items() if end in outcomes), "success")
        self.status, self.conclusion = "completed", conclusion or worst
        self.updated_at = self.repo.github.now(at)
        self.artifacts += [replace(item, created_at=self.updated_at) for item in self.unlisted]
        self.unlisted.clear()
        self.announce("completed")
        suite = actions_suite(self)
        self.repo.emit("check_suite", self.actor, action="completed", check_suite=suite)

    def cancel(self, by: str = "octocat", *, how: str = "person") -> None:
        """Cancel the run. `how` is a key of ENDINGS, and `by` the user or concurrency group."""
        if self.status == "completed":
            raise Refusal(409, "Cannot cancel a workflow run that is completed.")
        for job in self.jobs:
            if job.status != "completed":
                job.interrupt(how, by)
        self.finish("cancelled")

    def rerun_failed(self, actor: str = "octocat") -> None:
        self.rerun(actor, jobs=[job for job in self.jobs if job.conclusion in FAILED])

    def rerun(self, actor: str = "octocat", *, jobs: Iterable[FakeJob] | None = None) -> None:
        """Start a new attempt that re-runs `jobs` (default: all) and the jobs that need them.

        The other jobs are copied into the new attempt with their results.
        """
        github, previous = self.repo.github, self.jobs
        again = set(previous if jobs is None else jobs)
        if self.status != "completed":
            raise Refusal(403, "This workflow is already running")
        if github.now() - self.created_at > 30 * DAY:
            raise Refusal(403, "Unable to retry this workflow run: it is over a month old")
        if self.attempt > MAX_RERUNS or (jobs is not None and not again):
            raise Refusal(403, "This workflow run cannot be retried")
        self.earlier_attempts.append(shapes.run(self))
        self.attempt += 1
        self.status, self.conclusion, self.triggering_actor = "queued", None, actor
        self.started_at = self.updated_at = github.now()
        # GitHub sends no `requested` for a re-run: the first job to start announces it.
        successors: dict[FakeJob, FakeJob] = {}
        for job in previous:
            needs = [successors[need] for need in job.needs if need in successors]
            if job in again or again.intersection(job.needs):
                again.add(job)
                successors[job] = self.add_job(job.name, job.labels, needs=needs)
            else:
                successors[job] = replace(
                    job,
                    id=github.next_id(),
                    attempt=self.attempt,
                    created_at=github.now(),
                    needs=needs,
                    annotations=[],
                )
                self.all_jobs.append(successors[job])
        if github.on_run:
            github.on_run(self)

    def announce(self, action: str) -> None:
        self.repo.emit(
            "workflow_run",
            self.triggering_actor,
            action=action,
            workflow=shapes.workflow(self.workflow),
            workflow_run=shapes.run(self),
        )


def _shorten(name: str) -> str:
    return " / ".join(part if len(part) <= 100 else part[:97] + "..." for part in name.split(" / "))
