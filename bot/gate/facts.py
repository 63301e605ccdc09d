"""What GitHub reports about a run. Apart from the policy, it is the gate's only input."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field

from bot.model import Model
from bot.plain import Many
from bot.wheels.evidence import Evidence
from bot.wheels.manifest import Manifest

GREEN = frozenset({"success", "skipped"})
"""The job conclusions that do not count as a failure."""
SETTLING = timedelta(minutes=10)
"""How long after a job or run ends GitHub may still be updating its result."""


class EndingKind(StrEnum):
    TIMED_OUT = auto()
    PERSON = auto()
    CONCURRENCY = auto()
    FAIL_FAST = auto()
    QUEUE_EXPIRED = auto()
    NOT_ACQUIRED = auto()
    RUNNER_LOST = auto()
    SHUT_DOWN = auto()


class Ending(Model):
    """Why a job failed or was cancelled, according to its annotations."""

    kind: EndingKind
    group: str = ""
    """The name of the concurrency group, if the job was cancelled because of one."""
    by_app: bool = False
    """True if a GitHub App cancelled the job. GitHub's annotation reads as if a person had."""


def _storable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode. GitHub leaves them in truncated names."""
    return text if text.isascii() else text.encode(errors="replace").decode()


_Name = Annotated[str, AfterValidator(_storable)]


class Step(Model):
    name: _Name
    conclusion: str | None = None


_cached_step = lru_cache(maxsize=4096)(Step)


def _shared(step: object) -> object:
    """Return one cached object for equal job steps, to save 500 bytes for each repeated step."""
    if type(step) is dict:
        name, conclusion = step.get("name"), step.get("conclusion")
        if type(name) is str and len(name) < 300 and conclusion in ("success", "skipped", None):
            return _cached_step(name=name, conclusion=conclusion)
    return step


class Job(Model):
    """A job as GitHub's API and webhooks give it."""

    id: int
    name: _Name
    status: str
    conclusion: str | None = None
    run_id: int = 0
    run_attempt: int = 1
    html_url: str | None = None
    created_at: AwareDatetime | None = None
    started_at: AwareDatetime | None = None
    completed_at: AwareDatetime | None = None
    runner_name: _Name | None = None
    steps: Many[Annotated[Step, BeforeValidator(_shared)]] | None = None
    check_run_url: str | None = None
    ending: Ending | None = None
    taken_along: Literal["known", "suspected"] | None = Field(default=None, exclude=True)
    """Set if this re-run of a failed job was a side effect of re-running other jobs.

    The gate ignores such a re-run, so the earlier failure still counts.
    """

    @property
    def check_run_id(self) -> int:
        number = (self.check_run_url or "").rpartition("/")[2]
        return int(number) if number.isdecimal() and len(number) < 19 else self.id

    def seconds_until(self, moment: datetime | None) -> float | None:
        """Return the seconds that the job had run by `moment`, or in total. None if unknown."""
        start, end = self.started_at, self.completed_at
        if not (start and end):
            return None
        return (min(end, max(moment or end, start)) - start).total_seconds()

    @property
    def done(self) -> bool:
        return self.status == "completed"

    @property
    def succeeded(self) -> bool:
        return self.done and self.conclusion == "success"

    @property
    def failed(self) -> bool:
        """True if the job failed, timed out or was cancelled: what "Re-run failed jobs" re-runs."""
        return self.conclusion in ("failure", "cancelled", "timed_out")

    @property
    def got_no_runner(self) -> bool:
        return self.done and not self.succeeded and not self.runner_name and self.steps == ()

    @property
    def never_ran(self) -> bool:
        return self.conclusion == "skipped" or self.got_no_runner


class Artifact(Model):
    """A manifest or evidence read from an artifact, or the error that kept it from being read."""

    id: int
    name: str
    created_at: AwareDatetime | None = None
    manifest: Manifest | None = None
    evidence: Evidence | None = None
    error: str | None = None


@dataclass(frozen=True)
class RunFacts:
    """A workflow run's jobs and records, as read from GitHub at one time."""

    jobs: tuple[Job, ...]
    """The jobs of every attempt."""
    finished: bool
    repository: str = ""
    run_id: int = 0
    attempt: int = 1
    conclusion: str | None = None
    """The run's conclusion. A failure blocks by itself only if no listed job explains it."""
    jobs_missing: int = 0
    """How many jobs GitHub counted but did not list."""
    artifacts: tuple[Artifact, ...] | None = None
    """The run's manifests and evidence. None if not read, in which case nothing is released."""
    read_at: datetime | None = None
    """When these facts were read. None for a saved run, where nothing is left to wait for."""
    ended_at: datetime | None = None
    late_artifacts: bool = False
    """True if GitHub may list artifacts only after the run ends, as Enterprise Server does."""
    former_names: tuple[str, ...] = ()
    """The repository's earlier names, in lower case. Records from before a rename use them."""
    shadow: bool = False
    """True if the run is only being observed (shadow mode or a replay), and releases nothing."""

    def is_recent(self, moment: datetime | None) -> bool:
        return bool(self.read_at and moment and self.read_at - moment < SETTLING)

    def is_unsettled(self, job: Job) -> bool:
        """True if GitHub may not have finished writing how a job ended."""
        if not job.done:
            return self.finished and self.is_recent(self.ended_at)
        open_steps = any(step.conclusion is None for step in job.steps or ())
        unwritten = open_steps or (job.steps == () and bool(job.runner_name))
        return unwritten and job.ending is None and self.is_recent(job.completed_at)

    @cached_property
    def unsettled_jobs(self) -> list[Job]:
        return list(filter(self.is_unsettled, self.latest_jobs))

    @cached_property
    def latest_jobs(self) -> list[Job]:
        """The jobs that the latest attempt lists."""
        return [job for job in self.jobs if job.run_attempt == self.attempt]

    @property
    def awaits_artifacts(self) -> bool:
        """Whether to wait for artifacts, on a server that lists them only after the run's end."""
        if not self.late_artifacts or self.artifacts is None:
            return False
        return not self.finished or self.is_recent(self.ended_at)


class Run(Model):
    """A GitHub Actions run."""

    id: int
    file: str
    title: str
    event: str
    status: str
    attempt: int
    actor: str
    """The user who first started the run. A re-run does not change it."""
    head_repository: str
    head_branch: str | None
    head_sha: str
    url: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    conclusion: str | None = None

    @property
    def finished(self) -> bool:
        return self.status == "completed"


PULL_EVENTS = ("pull_request", "merge_group")
