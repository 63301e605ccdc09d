"""What is stored about each run, its states and the transitions between them."""

from dataclasses import replace
from datetime import UTC, datetime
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
    # It may have, and nothing ties it to a run. It is not sent again.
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
    inputs: dict[str, str] = {}
    sent_at: datetime | None = None
    accepted: bool = False
    """GitHub took it, but did not name its run."""


class Cancellation(Model):
    """The cancellation of a run. A cancelled run is never retried automatically."""

    state: Literal["cancelling", "cancelled"]
    """`cancelling` until the run is seen to end."""
    reason: str | None = None
    """None if the run had already ended."""


class RunRecord(StateMachine):
    """A run that wheelgate dispatches or observes. All kinds share a table and a queue."""

    table = "app_build"
    transitions = TRANSITIONS

    schema_version: Literal[2] = 2
    id: str
    other_ids: tuple[str, ...] = ()
    """The ids that the same run has under the repository's other names."""
    repository: str
    channel: str
    workflow: str
    """Its name in the policy."""
    file: str
    policy_sha256: str
    """The policy that was frozen for it."""
    state: BuildState
    created_at: datetime
    cells: tuple[Cell, ...] = ()
    """Empty for an observed run."""
    branch: str = ""
    branch_sha: str | None = None
    dispatch: Dispatch = Dispatch()
    error: str | None = None
    """Why it has no run."""
    run_id: int | None = None
    run: Run | None = None
    cancellation: Cancellation | None = None

    @classmethod
    def parse(cls, body: str) -> Self:
        """Stand-ins and carriers are stored as builds, so that one query finds all three."""
        record = _any_kind().validate_json(body)
        return cast(Self, _by_role(record) if isinstance(record, Build) else record)

    @property
    def place(self) -> dict[str, Any]:
        """The columns by which its workflow's history is kept."""
        return {"repository": self.repository, "channel": self.channel, "workflow": self.workflow}

    @property
    def subject(self) -> str:
        """Its workflow and cells, as its name within the channel."""
        if self.cells[1:]:
            return f"{self.workflow} {self.cells[0].ref}"
        return " ".join([self.workflow, *(cell.short_label for cell in self.cells)])

    @property
    def is_stand_in(self) -> bool:
        return isinstance(self, StandIn)

    @property
    def rerun_unseen(self) -> bool:
        """True if a re-run was asked for that the last reading did not show."""
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        """What a verdict does not show: why it was cancelled or is not retried, and warnings."""
        reason = self.cancellation and self.cancellation.reason
        return (reason,) if reason and not self.error else ()

    @property
    def cancelling(self) -> bool:
        return self.cancellation is not None and self.cancellation.state == "cancelling"

    def cancel(self, reason: str) -> Self:
        """Drop it if it is queued, or else mark its run to be cancelled."""
        if self.state == "queued":
            done = Cancellation(state="cancelled", reason=reason)
            return self.replace(state="dropped", error=reason, cancellation=done)
        if self.state in (*IN_FLIGHT, "lost") or self.rerun_unseen:
            return self.replace(cancellation=Cancellation(state="cancelling", reason=reason))
        return self.replace(cancellation=self.cancellation or Cancellation(state="cancelled"))

    def stop_cancelling(self) -> Self:
        done = self.cancellation and self.cancellation.replace(state="cancelled")
        return self.replace(cancellation=done)

    def terms(self, policy: Policy) -> Terms | None:
        """The terms that a policy sets this run. None if its channel or workflow is gone."""
        channel = policy.channels.get(self.channel)
        if channel is None:
            return None
        if self.workflow not in (*channel.workflows, *policy.building(self.channel).workflows):
            return None
        day = self.created_at.astimezone(UTC).date()
        return Terms(policy, channel, policy.workflows[self.workflow], self.cells, day=day)


class BuildRequest(Model):
    """Who or what asked for a build, and for what exactly."""

    trigger: str
    """The entry of the channel's `on`; or `observed`, `command`, or `recovered` from a receipt.

    In an onward channel, `onward` stands for a release that it takes, and `suite` tests one.
    """
    actor: str | None = None
    """Who gave the command."""
    families: tuple[str, ...] = ()
    """Set if a command narrowed it."""
    variables: dict[str, str] = {}
    custom: bool = False
    """A command gave it other families, variables or Pythons, or a part of what ships whole."""
    partial: bool = False
    """It is a `fan_out` run of only some of its ref's cells."""
    source_sha: str | None = None
    """The commit of its ref when it was planned."""

    @property
    def variation(self) -> str:
        """What makes a custom request so."""
        if self.partial and not self.families:
            return "lacks cells that must ship with it"
        return "has other families, variables or Pythons"


class Build(RunRecord):
    """A run that the gate judges."""

    kind: Literal["build"] = "build"
    stand_in: bool = False
    request: BuildRequest
    commit: str | None = None
    """The head of the pull request or merge group that it is for."""
    pull: int | None = None
    fork: bool = False
    verdict: Verdict | None = None
    """Of the last reading."""
    progress: tuple[JobNews, ...] = ()
    """What events have told since. It is only shown."""
    diagnoses: tuple[Diagnosis, ...] = ()
    advice: tuple[CellAdvice, ...] = ()
    warnings: tuple[str, ...] = ()
    """Sentences on what the verdict does not show: a job long queued, a name already released."""
    retry_log: RetryLog = RetryLog()
    released: tuple[Manifest, ...] = ()
    """The files that a suite tests."""

    @property
    def is_carrier(self) -> bool:
        return isinstance(self, Carrier)

    @property
    def observed(self) -> bool:
        return self.request.trigger == "observed"

    @property
    def retries(self) -> tuple[str, ...]:
        """Each re-run that wheelgate asked for: of what, by whom and why."""
        return tuple(each.summary for each in self.retry_log.reruns)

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
        withdrawn = tuple(each.replace(withdrawn=True) for each in self.retry_log.requests)
        return super().cancel(reason).with_retry_log(requests=withdrawn)

    def terms(self, policy: Policy) -> Terms | None:
        terms = super().terms(policy)
        if terms is None or terms.workflow.file != self.file:
            return None
        if bool(terms.channel.takes_from) != (isinstance(self, Carrier) or bool(self.released)):
            return None
        if self.released:
            suite = replace(terms, channel=terms.channel.as_suite, released=self.released)
            return replace(suite, ref=self.cells[0].ref, partial=True)
        channel = terms.channel.replace(families=self.request.families or terms.channel.families)
        workflow, request = terms.workflow, self.request
        # A cell of a platform that this policy lacks is judged as the first's, so it cannot ship.
        known = workflow.platforms
        moved = (c if c.platform in known else replace(c, platform=known[0]) for c in self.cells)
        cells = tuple(dict.fromkeys(moved))
        ref = cells[0].ref if cells and workflow.fan_out else self.tag(policy, channel)
        partial = request.partial and (request.custom or channel.scope == "cell")
        return replace(terms, channel=channel, cells=cells, ref=ref, partial=partial)

    def tag(self, policy: Policy, channel: Channel) -> str | None:
        """What an observed run is on, if `ship_tags` takes that for a tag of this repository."""
        if not (self.observed and channel.ship_tags) or self.commit:
            return None
        source = source_of(policy, channel, self.branch)
        ours = source and source.repository.lower() == self.repository.lower()
        return self.branch if ours and self.branch not in channel.refs else None


class StandIn(Build):
    """It replaces a build whose record is lost, and so has a later policy for its frozen one."""

    stand_in: Literal[True] = True
    branch_sha: None = None
    run_id: int


class Carrier(Build):
    """It has no run, and freezes the policy under which an onward channel takes a release."""

    request: BuildRequest = BuildRequest(trigger="onward")
    run_id: None = None


class FollowUpRun(RunRecord):
    """A run that follows a build or its release. It has no verdict, and gates nothing."""

    kind: Literal["follow-up"] = "follow-up"
    follows: str
    """The id of the build."""
    rule: str
    """Its name in the channel's `follow_ups`."""
    families: tuple[str, ...]

    @property
    def subject(self) -> str:
        return f"{super().subject} / {self.rule} {words.some(self.families)}"


class UnplannedRef(RunRecord):
    """A ref for which no build could be planned. It shows its error wherever builds show."""

    kind: Literal["unplanned"] = "unplanned"


def verdict_of(record: RunRecord) -> Verdict | None:
    """A record's verdict as it is shown: with the progress since its reading."""
    if isinstance(record, Build) and record.verdict:
        return with_progress(record.verdict, record.progress)
    return None


def _by_role(build: Build) -> Build:
    if build.request.trigger == "onward":
        return Carrier.model_construct(**vars(build))
    # An earlier release told a stand-in only by its lack of a commit.
    unmarked = "stand_in" not in build.model_fields_set and build.run_id and not build.branch_sha
    if build.stand_in or unmarked:
        return StandIn.model_construct(**vars(build.replace(stand_in=True)))
    return build


@cache
def _any_kind() -> TypeAdapter[RunRecord]:
    return TypeAdapter(Annotated[Build | FollowUpRun | UnplannedRef, Field(discriminator="kind")])
