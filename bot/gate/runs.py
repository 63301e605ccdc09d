"""What wheelgate keeps about a run and its promotions."""

from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime

from bot.gate.terms import CellKey, Terms
from bot.gate.verdict import Verdict
from bot.model import Model
from bot.policy.model import Policy
from bot.wheels.receipt import Receipt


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

    @property
    def finished(self) -> bool:
        return self.status == "completed"


class Diagnosis(Model):
    """What kind of failure a job's was. It explains, and never excuses."""

    cell: CellKey
    family: str | None
    """None for a build of all families."""
    label: Literal["infrastructure", "flaky", "new", "chronic", "unknown"]
    evidence: str
    """In a sentence."""


BuildState = Literal[
    "queued",  # waits for its dispatch
    "sending",  # the dispatch may have reached GitHub, and its run is being looked for
    "lost",  # it may have, and nothing can tie it to a run; it is not repeated
    "refused",  # GitHub refused the dispatch
    "dropped",  # superseded, cancelled or in shadow mode before it was sent
    "running",
    "finished",
]
IN_FLIGHT: tuple[BuildState, ...] = ("sending", "running")


class Build(Model):
    """One run that wheelgate dispatches or observes, from the wish for it to its verdict."""

    schema_version: Literal[1] = 1
    id: str
    repository: str
    channel: str
    workflow: str
    """Its name in the policy."""
    file: str
    policy_sha256: str
    """The policy that was frozen for it."""
    state: BuildState
    created_at: datetime
    trigger: str
    """`observed`, `command`, or the entry of the channel's `on` that started it."""
    actor: str | None = None
    """Who gave the command."""
    follows: str | None = None
    """Set for a follow-up: the build that it follows. It has no verdict and gates nothing."""

    cells: tuple[CellKey, ...] = ()
    families: tuple[str, ...] = ()
    """Set if a command narrowed it."""
    custom: bool = False
    """A command gave it other families or variables."""
    inputs: dict[str, str] = {}
    variables: dict[str, str] = {}
    source_sha: str | None = None
    """The commit of its ref when it was planned."""
    branch: str = ""
    """The branch that it is dispatched on."""
    branch_sha: str | None = None
    sent_at: datetime | None = None
    accepted: bool = False
    """GitHub took the dispatch, but did not name its run."""
    error: str | None = None
    """Why it has no run."""

    commit: str | None = None
    """The head of the pull request or merge group that it is for."""
    pull: int | None = None
    fork: bool = False

    run_id: int | None = None
    run: Run | None = None
    verdict: Verdict | None = None
    diagnoses: tuple[Diagnosis, ...] = ()
    retries: tuple[str, ...] = ()
    """Each re-run that wheelgate asked for: of what, by whom and why."""

    @property
    def observed(self) -> bool:
        return self.trigger == "observed"

    def terms(self, policy: Policy) -> Terms | None:
        """What a policy holds this run to. None if it no longer has its channel or workflow."""
        channel = policy.channels.get(self.channel)
        if channel is None or self.workflow not in channel.workflows:
            return None
        if self.families:
            channel = channel.replace(families=self.families)
        workflow = policy.workflows[self.workflow]
        return Terms(policy, channel, workflow, self.cells) if workflow.file == self.file else None


PromotionState = Literal[
    "queued",
    "held",  # the channel is on hold
    "waiting",  # for a dependency that another pipeline publishes
    "unapproved",  # needs a maintainer's `promote`
    "withdrawn",  # the run no longer passes; it is queued again if it does
    "refused",  # by today's policy, or by a check of the files
    "conflict",  # the release has one of its file names with other bytes
    "expired",
    "shadow",  # it would have shipped
    "released",
]
OPEN: tuple[PromotionState, ...] = ("queued", "held", "waiting")


class Decision(Model):
    """Who did something, when and why."""

    actor: str
    reason: str
    at: datetime


class Promotion(Model):
    """Cells that passed together, on their way to the release store."""

    schema_version: Literal[1] = 1
    id: str
    """Also its receipt's id."""
    repository: str
    channel: str
    build_id: str
    run_id: int
    store: str
    cells: tuple[CellKey, ...]
    state: PromotionState
    created_at: datetime
    details: tuple[str, ...] = ()
    """Why it is in this state, in sentences."""
    approval: Decision | None = None
    receipt: Receipt | None = None
    yanked: Decision | None = None
