"""Combines the runs that a pull request's commit requires into one result, the roll-up."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bot import words
from bot.builds.model import Build, verdict_of
from bot.gate.reasons import Code, Reason
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, State, Target, state_of
from bot.github.model import Proposal
from bot.policy.model import Policy, Workflow
from bot.policy.patterns import placeholders
from bot.policy.plan import PlannedCell, cells_by_run, plan_cells

BuildWithTerms = tuple[Build, Terms]
"""A build, with the policy, channel and workflow as they were when it started."""


@dataclass(frozen=True)
class RequiredRun:
    """One workflow run that must pass for a commit, with its build once that is queued."""

    channel: str
    workflow: str
    planned: tuple[PlannedCell, ...]
    observed: bool = False
    build: Build | None = None
    terms: Terms | None = None
    obstacle: Reason | None = None
    """Why the run blocks or is pending apart from its verdict, such as not having started."""

    @property
    def is_due(self) -> bool:
        """Whether the run has no build yet, and may start without anyone's approval."""
        return self.obstacle is not None and self.obstacle.code == Code.NOT_STARTED

    @property
    def cells(self) -> tuple[CellVerdict, ...]:
        verdict = self.build and verdict_of(self.build)
        return verdict.cells if verdict else ()

    def targets(self, family: str | None = None) -> list[Target]:
        """List the targets of one family, or of all, that are not bypassed."""
        targets = (target for cell in self.cells for target in cell.targets)
        tested = (target for target in targets if target.outcome != "bypassed")
        return [target for target in tested if family in (None, target.family)]

    def reasons(self, family: str | None = None) -> list[Reason]:
        """List why this run is blocked or pending: all reasons, or those for one family."""
        found = [self.obstacle] if self.obstacle else []
        if self.build and self.build.verdict:
            found += self.build.verdict.reasons
        for cell in self.cells:
            if family is None:
                found += cell.reasons
            elif any(target.family == family for target in cell.targets):
                found += [reason for reason in cell.reasons if reason.family in (None, family)]
        return found

    @property
    def families(self) -> list[str]:
        """The families that must be tested in this run."""
        tested = (family for cell in self.planned for family in cell.tested)
        return list(dict.fromkeys([*tested, *(target.family for target in self.targets())]))


@dataclass(frozen=True)
class Rollup:
    """The combined result of all the runs that a pull request's commit must pass."""

    sha: str
    parts: tuple[RequiredRun, ...]
    skipped: Mapping[str, str]
    """Maps each channel that this commit need not pass to the reason."""
    extras: tuple[BuildWithTerms, ...] = ()
    """The commit's builds that do not affect the result, such as those started by a command."""
    ended: str | None = None
    """A message saying that the commit was superseded or closed. None while it can be merged."""
    policy_fault: str | None = None
    """The error's title if the commit makes the policy invalid. Only the overall check fails."""

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys(family for part in self.parts for family in part.families))

    def of(self, family: str | None) -> list[RequiredRun]:
        """List the required runs that test `family` or have no known cells yet. None lists all."""
        return [
            part
            for part in self.parts
            if family is None or family in part.families or not (part.planned or part.cells)
        ]

    def state(self, family: str | None = None) -> State:
        if self.policy_fault and family is None:
            return "blocked"
        state = state_of(reason for part in self.of(family) for reason in part.reasons(family))
        return "blocked" if state == "pending" and self.ended else state

    def unbuildable(self, channel: str, error: str) -> "Rollup":
        """Return a copy of the roll-up in which `error` blocks a channel's unstarted builds."""
        reason = Reason(code=Code.NOT_PLANNED, message=error)
        parts = (
            replace(part, obstacle=reason) if part.channel == channel and part.is_due else part
            for part in self.parts
        )
        return replace(self, parts=tuple(parts))


def pins_commit(workflow: Workflow, *, fork: bool) -> bool:
    """Whether a workflow gets `{head_sha}` as an input, and so builds exactly that commit."""
    inputs = (workflow.inputs or {}) | (workflow.fork_inputs if fork else {})
    return any("head_sha" in placeholders(template) for template in inputs.values())


def closed_to_forks(name: str, workflow: Workflow) -> str | None:
    """Return why a workflow may not build a fork's commit, or None if it may."""
    if workflow.allow_forks and pins_commit(workflow, fork=True):
        return None
    lack = "an input with {head_sha}" if workflow.allow_forks else "allow_forks"
    return (
        f"A fork's code may not go to workflow '{name}', which lacks {lack}. "
        "Someone with write access can push this commit to a branch here, and open a pull request."
    )


def required_runs(
    policy: Policy,
    channel_name: str,
    refs: Collection[str],
    proposals: Sequence[Proposal],
    builds: Iterable[BuildWithTerms],
) -> Iterator[RequiredRun]:
    """Yield the runs that a channel requires for a commit, each with its newest matching build."""
    channel = policy.channels[channel_name]
    newest_first = sorted(
        (pair for pair in builds if pair[0].channel == channel_name and not pair[0].request.custom),
        key=lambda pair: (pair[0].created_at, pair[0].run_id or 0),
        reverse=True,
    )
    fork = all(proposal.fork for proposal in proposals)
    heads = dict.fromkeys((pull.event, pull.repository, pull.branch) for pull in proposals)
    if "pull_request" in channel.on and not refs:
        message = f"No ref of channel {channel_name} can be found. Check its sources in the policy."
        yield RequiredRun(channel_name, "", (), obstacle=Reason(code=Code.NO_REFS, message=message))
    for name in channel.workflows:
        workflow = policy.workflows[name]
        planned = tuple(plan_cells(policy, channel, workflow.platforms, refs))
        own = [pair for pair in newest_first if pair[0].workflow == name]
        if "pull_request" in channel.on:
            for cells in cells_by_run(workflow, planned):
                part = RequiredRun(channel_name, name, tuple(cells))
                yield _dispatched(part, workflow, own, fork=fork)
        for head in (head for head in heads if head[0] in channel.observe):
            part = RequiredRun(channel_name, name, planned, observed=True)
            yield _observed(part, workflow, own, head)


def _dispatched(
    part: RequiredRun, workflow: Workflow, builds: Sequence[BuildWithTerms], *, fork: bool
) -> RequiredRun:
    cells = {planned.cell for planned in part.planned}
    for build, terms in builds:
        if set(build.cells) == cells and all(_covers(terms, planned) for planned in part.planned):
            return replace(part, build=build, terms=terms, obstacle=_obstacle(build, terms))
    if not fork:
        return replace(part, obstacle=_waiting(Code.NOT_STARTED, "The build is yet to start."))
    if closed := closed_to_forks(part.workflow, workflow):
        return replace(part, obstacle=Reason(code=Code.FORK_CLOSED, message=closed))
    return replace(part, obstacle=_waiting(Code.FORK_WAITS, "A fork's build waits for approval."))


def _covers(terms: Terms, today: PlannedCell) -> bool:
    """Whether a build's frozen policy asked for every family and test that a cell needs today."""
    then = terms.expect(today.cell)
    return set(today.families) <= set(then.families) and set(today.tested) <= set(then.tested)


def _obstacle(build: Build, terms: Terms) -> Reason | None:
    pinned = pins_commit(terms.workflow, fork=build.fork)
    if build.run and build.run.head_sha != build.commit and not pinned:
        message = f"Run {build.run.id} built another commit, since the branch had moved."
        return Reason(code=Code.OTHER_COMMIT, message=message)
    if build.verdict is None and build.error:
        return Reason(code=Code.NO_RUN, message=build.error)
    return None if build.verdict else _waiting(Code.QUEUED, "The run is yet to start.")


def _observed(
    part: RequiredRun,
    workflow: Workflow,
    builds: Sequence[BuildWithTerms],
    head: tuple[str, str, str],
) -> RequiredRun:
    for build, terms in builds:
        run = build.run
        if not (run and build.observed and (run.event, run.head_repository, build.branch) == head):
            continue
        part = replace(part, build=build, terms=terms, obstacle=_obstacle(build, terms))
        held = {cell.cell for cell in part.cells}
        lacking = [
            planned.label if workflow.platforms[1:] else planned.cell.short_label
            for planned in part.planned
            if planned.cell not in held or not _covers(terms, planned)
        ]
        if lacking and not part.obstacle:
            message = f"Run {run.id} lacks {words.some(lacking, 10)}, as the channel asks for it."
            reason = Reason(code=Code.CELLS_MISSING, message=message, blocks=run.finished)
            return replace(part, obstacle=reason)
        return part
    message = (
        f"No {head[0]} run of {workflow.file} has appeared for this commit. "
        "GitHub starts none while it waits for an approval, or the branch has conflicts."
    )
    return replace(part, obstacle=_waiting(Code.NOT_SEEN, message))


def _waiting(code: Code, message: str) -> Reason:
    return Reason(code=code, message=message, blocks=False)
