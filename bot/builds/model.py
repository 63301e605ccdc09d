"""What wheelgate keeps about a run and its promotions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from bot.gate.facts import Run
from bot.gate.terms import CellKey, Terms
from bot.gate.verdict import Verdict
from bot.model import Model
from bot.policy.model import Policy
from bot.retries.model import Diagnosis, Rerun, RetryRequest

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
    follow_up: str | None = None
    """Its name in the channel's `follow_ups`."""

    cells: tuple[CellKey, ...] = ()
    families: tuple[str, ...] = ()
    """Set if a command narrowed it."""
    custom: bool = False
    """A command gave it other families, variables or Pythons."""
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
    reruns: tuple[Rerun, ...] = ()
    retry_requests: tuple[RetryRequest, ...] = ()
    requeued: tuple[int, ...] = ()
    """The attempts that wheelgate cancelled in order to queue their unfinished jobs again."""
    not_retried: str | None = None
    """Why failures that would be re-run are not."""
    cancelled: str | None = None
    """Why wheelgate cancelled it."""
    stopped: bool = False
    """It was told to stop, if only after its run had ended, so it is never retried unasked."""
    cancelling: bool = False
    """Its run is to be cancelled, and has not been seen to end."""
    warnings: tuple[str, ...] = ()
    """Sentences on what the verdict does not show: a job long queued, a name already released."""

    @property
    def observed(self) -> bool:
        return self.trigger == "observed"

    @property
    def rerun_unseen(self) -> bool:
        """Whether a re-run was asked for that the last reading did not show."""
        return bool(self.run and self.reruns and self.reruns[-1].attempt > self.run.attempt)

    def with_reruns(self, reruns: Sequence[Rerun]) -> Self:
        return self.replace(reruns=tuple(reruns), retries=tuple(each.summary for each in reruns))

    def terms(self, policy: Policy) -> Terms | None:
        """What a policy holds this run to. None if it no longer has its channel or workflow."""
        channel = policy.channels.get(self.channel)
        if channel is None or self.workflow not in channel.workflows:
            return None
        if self.families:
            channel = channel.replace(families=self.families)
        workflow = policy.workflows[self.workflow]
        same = workflow.file == self.file or self.follows is not None
        return Terms(policy, channel, workflow, self.cells) if same else None
