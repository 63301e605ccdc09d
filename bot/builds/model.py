"""What is stored about each run, its states and the transitions between them."""

from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, TypeAdapter

from bot import words
from bot.builds.progress import JobNews, with_progress
from bot.gate.facts import Run
from bot.gate.terms import Terms
from bot.gate.verdict import Verdict
from bot.model import Model, StateMachine
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy
from bot.policy.refs import source_of
from bot.retries.model import CellAdvice, Diagnosis, RetryLog
from bot.wheels.manifest import Manifest

BuildState = Literal["queued", "sending", "lost", "refused", "dropped", "running", "finished"]
TRANSITIONS: dict[BuildState, tuple[BuildState, ...]] = {
    # Waits for its dispatch. The run of an earlier dispatch may still turn up.
    "queued": ("sending", "dropped", "running"),
    # The dispatch may have reached GitHub, and its run is being looked for.
    "sending": ("running", "queued", "lost", "refused", "dropped"),
    # The dispatch may have started a run, but none can be matched to it. It is not sent again.
    "lost": ("running",),
    # GitHub refused the dispatch, or it could not be made.
    "refused": ("queued",),
    # Superseded, cancelled or in shadow mode before it was sent.
    "dropped": ("queued",),
    "running": ("finished",),
    "finished": ("running",),
}
IN_FLIGHT: tuple[BuildState, ...] = ("sending", "running")


class Dispatch(Model):
    """The inputs of a run's `workflow_dispatch` request, and when that was sent."""

    inputs: dict[str, str] = {}
    sent_at: datetime | None = None
    accepted: bool = False
    """True if GitHub accepted the dispatch without returning a run id."""


class Cancellation(Model):
    """The cancellation of a run. A cancelled run is never retried automatically."""

    state: Literal["cancelling", "cancelled"]
    """`cancelling` until the run is seen to end."""
    reason: str | None = None
    """Why it was cancelled. None if the run had already ended."""


class RunRecord(StateMachine):
    """The stored row of a workflow run that wheelgate dispatches or observes.

    All subclasses share one table and one dispatch queue.
    """

    table = "app_build"
    transitions = TRANSITIONS

    schema_version: Literal[2] = 2
    id: str
    other_ids: tuple[str, ...] = ()
    """The ids that this row would have under the repository's other names, after a rename."""
    repository: str
    channel: str
    workflow: str
    """The name under which the policy lists the run's workflow."""
    file: str
    policy_sha256: str
    """The hash of the run's frozen policy: the one in force when it was planned or first seen."""
    state: BuildState
    created_at: datetime
    cells: tuple[Cell, ...] = ()
    """The cells that were dispatched. Empty for an observed run."""
    branch: str = ""
    branch_sha: str | None = None
    dispatch: Dispatch = Dispatch()
    error: str | None = None
    """Why there is no run, such as a refused dispatch."""
    run_id: int | None = None
    run: Run | None = None
    cancellation: Cancellation | None = None

    @classmethod
    def parse(cls, body: str) -> Self:
        """Parse a row's stored JSON into the right subclass, including StandIn and Carrier."""
        record = _any_kind().validate_json(body)
        return cast(Self, _as_subclass(record) if isinstance(record, Build) else record)

    @property
    def place(self) -> dict[str, Any]:
        """The repository, channel and workflow, as filters for the history tables."""
        return {"repository": self.repository, "channel": self.channel, "workflow": self.workflow}

    @property
    def subject(self) -> str:
        """The run's display name within its channel: its workflow and its cells or ref."""
        if self.cells[1:]:
            return f"{self.workflow} {self.cells[0].ref}"
        return " ".join([self.workflow, *(cell.short_label for cell in self.cells)])

    @property
    def day(self) -> date:
        """The day (UTC) on which the run was dispatched or first seen."""
        return self.created_at.astimezone(UTC).date()

    @property
    def is_stand_in(self) -> bool:
        return isinstance(self, StandIn)

    @property
    def rerun_unseen(self) -> bool:
        """True if wheelgate asked for a re-run that GitHub has not shown yet."""
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks beside the verdict: why the run was cancelled or not retried, and warnings."""
        reason = self.cancellation and self.cancellation.reason
        return (reason,) if reason and not self.error else ()

    @property
    def cancelling(self) -> bool:
        return self.cancellation is not None and self.cancellation.state == "cancelling"

    def cancel(self, reason: str) -> Self:
        """Return a cancelled copy. A queued run is dropped, and an active one is `cancelling`."""
        if self.state == "queued":
            done = Cancellation(state="cancelled", reason=reason)
            return self.replace(state="dropped", error=reason, cancellation=done)
        if self.state in (*IN_FLIGHT, "lost") or self.rerun_unseen:
            return self.replace(cancellation=Cancellation(state="cancelling", reason=reason))
        return self.replace(cancellation=self.cancellation or Cancellation(state="cancelled"))

    def stop_cancelling(self) -> Self:
        done = self.cancellation and self.cancellation.replace(state="cancelled")
        return self.replace(cancellation=done)

    def terms(self, policy: Policy, day: date) -> Terms | None:
        """Return what a policy requires of this run. None if its channel or workflow is gone.

        Only the bypasses and known failures that hold on `day` count.
        """
        channel = policy.channels.get(self.channel)
        if channel is None:
            return None
        if self.workflow not in (*channel.workflows, *policy.building(self.channel).workflows):
            return None
        return Terms(policy, channel, policy.workflows[self.workflow], self.cells, day=day)


class BuildRequest(Model):
    """What triggered a build, who asked for it, and how it differs from the channel's default."""

    trigger: str
    """An entry of the channel's `on`, or `observed`, `command` or `recovered`.

    A channel that takes another's releases has `onward` for a Carrier, and `suite` for a test run.
    """
    actor: str | None = None
    """The user whose command started the build, if a command did."""
    families: tuple[str, ...] = ()
    """The families that a command limited the build to. Empty for all."""
    variables: dict[str, str] = {}
    custom: bool = False
    """True if a command changed the families, variables or Pythons, or left out needed cells."""
    partial: bool = False
    """True for a `fan_out` run of only some of its ref's cells."""
    source_sha: str | None = None
    """The commit that the source ref pointed to when the build was planned."""

    @property
    def variation(self) -> str:
        """A phrase for messages that says how a custom build differs from the channel's default."""
        if self.partial and not self.families:
            return "lacks cells that must ship with it"
        return "has other families, variables or Pythons"


class Build(RunRecord):
    """A workflow run that builds or tests wheels, and that the gate judges."""

    kind: Literal["build"] = "build"
    stand_in: bool = False
    request: BuildRequest
    commit: str | None = None
    """The head commit of its pull request or merge group. None for other builds."""
    pull: int | None = None
    fork: bool = False
    verdict: Verdict | None = None
    """The gate's verdict when the run was last read."""
    progress: tuple[JobNews, ...] = ()
    """The job events since the run was last read. They are displayed, and never judged."""
    diagnoses: tuple[Diagnosis, ...] = ()
    advice: tuple[CellAdvice, ...] = ()
    warnings: tuple[str, ...] = ()
    """Warnings shown with the verdict, such as of a job that has long waited for a runner."""
    retry_log: RetryLog = RetryLog()
    released: tuple[Manifest, ...] = ()
    """If the run tests another channel's release, the manifests of that release."""

    @property
    def is_carrier(self) -> bool:
        return isinstance(self, Carrier)

    @property
    def observed(self) -> bool:
        return self.request.trigger == "observed"

    @property
    def retries(self) -> tuple[str, ...]:
        """A summary of each re-run that wheelgate requested: which jobs, for whom and why."""
        return tuple(rerun.summary for rerun in self.retry_log.reruns)

    @property
    def rerun_unseen(self) -> bool:
        reruns = self.retry_log.reruns
        return bool(self.run and reruns and reruns[-1].attempt > self.run.attempt)

    @property
    def notes(self) -> tuple[str, ...]:
        # A run that was cancelled may be run again, and pass.
        if self.error or (self.verdict and self.verdict.state == "passed"):
            return self.warnings
        return (*filter(None, (*super().notes, self.retry_log.not_retried)), *self.warnings)

    def with_retry_log(self, **changes: Any) -> Self:
        return self.replace(retry_log=self.retry_log.replace(**changes))

    def cancel(self, reason: str) -> Self:
        withdrawn = tuple(ask.replace(withdrawn=True) for ask in self.retry_log.requests)
        return super().cancel(reason).with_retry_log(requests=withdrawn)

    def terms(self, policy: Policy, day: date) -> Terms | None:
        terms = super().terms(policy, day)
        if terms is None or terms.workflow.file != self.file:
            return None
        if bool(terms.channel.takes_from) != (isinstance(self, Carrier) or bool(self.released)):
            return None
        if self.released:
            suite = replace(terms, channel=terms.channel.as_suite, released=self.released)
            return replace(suite, ref=self.cells[0].ref, partial=True)
        channel = terms.channel.replace(families=self.request.families or terms.channel.families)
        workflow, request = terms.workflow, self.request
        # A cell whose platform this policy lacks is moved to the first platform, and cannot ship.
        known = workflow.platforms
        moved = (c if c.platform in known else replace(c, platform=known[0]) for c in self.cells)
        cells = tuple(dict.fromkeys(moved))
        ref = cells[0].ref if cells and workflow.fan_out else self.tag(policy, channel)
        partial = request.partial and (request.custom or channel.scope == "cell")
        return replace(terms, channel=channel, cells=cells, ref=ref, partial=partial)

    def tag(self, policy: Policy, channel: Channel) -> str | None:
        """Return the git tag that an observed run was started for, if the channel ships tags.

        Returns None unless one of the channel's sources is this repository and matches the tag.
        """
        if not (self.observed and channel.ship_tags) or self.commit:
            return None
        source = source_of(policy, channel, self.branch)
        ours = source and source.repository.lower() == self.repository.lower()
        return self.branch if ours and self.branch not in channel.refs else None


class StandIn(Build):
    """A placeholder for a build that was lost with the database.

    It uses the policy in force when it was created, since the original build's policy is unknown.
    """

    stand_in: Literal[True] = True
    branch_sha: None = None
    run_id: int


class Carrier(Build):
    """A build with no run. It records the policy under which a release moves to another channel."""

    request: BuildRequest = BuildRequest(trigger="onward")
    run_id: None = None


class FollowUpRun(RunRecord):
    """A workflow run that is started after a build or a release. It is not judged by the gate."""

    kind: Literal["follow-up"] = "follow-up"
    follows: str
    """The id of the build that this run follows."""
    rule: str
    """The name of the entry in the channel's `follow_ups` that started this run."""
    families: tuple[str, ...]

    @property
    def subject(self) -> str:
        return f"{super().subject} / {self.rule} {words.some(self.families)}"


class UnplannedRef(RunRecord):
    """A row that says why no build could be planned for a ref. It is shown with the builds."""

    kind: Literal["unplanned"] = "unplanned"


def verdict_of(record: RunRecord) -> Verdict | None:
    """Return a row's verdict for display, with the job events since the run was last read."""
    if isinstance(record, Build) and record.verdict:
        return with_progress(record.verdict, record.progress)
    return None


def _as_subclass(build: Build) -> Build:
    if build.request.trigger == "onward":
        return Carrier.model_construct(**vars(build))
    # Older rows have no `stand_in` field, and mark a stand-in by its missing `branch_sha`.
    unmarked = "stand_in" not in build.model_fields_set and build.run_id and not build.branch_sha
    if build.stand_in or unmarked:
        return StandIn.model_construct(**vars(build.replace(stand_in=True)))
    return build


@cache
def _any_kind() -> TypeAdapter[RunRecord]:
    return TypeAdapter(Annotated[Build | FollowUpRun | UnplannedRef, Field(discriminator="kind")])
