"""Finds concurrency groups through which gated runs, or jobs of one run, cancel each other.

It evaluates each job's group name in two sample runs, and looks for equal names.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from bot.doctor.definition import Concurrency, Definition, JobDefinition, jobs_in
from bot.doctor.expressions import as_text, evaluate
from bot.doctor.finding import Finding
from bot.doctor.matrices import rows_of
from bot.doctor.sample_runs import Contexts, RunPair, inputs_of

MAX_JOBS = 5000
MAX_LEVELS = 10
"""GitHub's limit on how deeply calls of reusable workflows may nest."""


class JobCopy(NamedTuple):
    """One instance of a workflow job, for one combination of its matrix values."""

    job: str
    row: int
    after: frozenset[str]
    """The jobs that this instance waits for. With `max-parallel: 1`, its own job is among them."""


@dataclass(frozen=True)
class GroupMember:
    """A workflow or a job, with the concurrency group that it joins in one run."""

    file: str
    job: str | None
    path: tuple[JobCopy, ...]
    """The jobs that lead from the top-level workflow to here, ending with `job` if that is set."""
    setting: Concurrency
    group: str
    """The concurrency group's evaluated name. Empty for no group, or one that only queues."""
    cancels_running: bool

    @property
    def label(self) -> str:
        return f"job '{self.job}'" if self.job else "the workflow"


def concurrency_findings(
    file: str, definitions: Mapping[str, Definition], pairs: Iterable[RunPair]
) -> Iterator[Finding]:
    """Check the concurrency groups of a workflow, and of the workflows that it calls."""
    holders: list[Definition | JobDefinition] = [*definitions.values(), *jobs_in(definitions)]
    if not any(holder.concurrency.group for holder in holders):
        return
    for pair in pairs:
        ours, theirs = (list(islice(_members(file, definitions, run), MAX_JOBS)) for run in pair)
        if len(ours) == MAX_JOBS:
            message = f"It has over {MAX_JOBS:,} jobs, so not all concurrency groups are checked."
            yield Finding("skipped", "concurrency_unchecked", file, message, "Check them by hand.")
            return
        groups, taken = defaultdict(list), {other.group for other in theirs}
        for member in filter(lambda joined: joined.group, ours):
            groups[member.group].append(member)
        for group, members in groups.items():
            for member in {(one.file, one.job): one for one in members}.values():
                if group in taken:
                    yield _between_runs(member, for_pulls="pull_request" in definitions[file].on)
                if rival := _rival(member, members):
                    yield _within_a_run(member, rival)


def _members(
    file: str, definitions: Mapping[str, Definition], run: Contexts, path: tuple[JobCopy, ...] = ()
) -> Iterator[GroupMember]:
    definition = definitions[file]
    yield _member(file, None, path, definition.concurrency, run)
    for name, job in definition.jobs.items():
        after = definition.needed_by(name)
        after |= {name} if job.strategy.max_parallel == "1" else set()
        for index, row in enumerate(rows_of(job)):
            contexts = run | {"matrix": row, "strategy": {"job-index": str(index)}}
            here = (*path, JobCopy(name, index, after))
            yield _member(file, name, here, job.concurrency, contexts)
            if job.calls in definitions and len(here) < MAX_LEVELS:
                given = {key: evaluate(value, contexts) for key, value in job.given.items()}
                inputs = inputs_of(definitions[job.calls].on.get("workflow_call"), given, run)
                yield from _members(job.calls, definitions, run | {"inputs": inputs}, here)


def _member(
    file: str, job: str | None, path: tuple[JobCopy, ...], setting: Concurrency, contexts: Contexts
) -> GroupMember:
    cancels = as_text(evaluate(setting.cancel_in_progress, contexts)).lower() not in ("", "false")
    queues = setting.queue == "max" and not cancels
    group = "" if queues else as_text(evaluate(setting.group, contexts)).lower()
    return GroupMember(file, job, path, setting, group, cancels)


def _rival(member: GroupMember, members: Sequence[GroupMember]) -> GroupMember | None:
    """Find another member of a concurrency group that could cancel or deadlock with `member`."""
    rivals = [other for other in members if other is not member and _simultaneous(member, other)]
    if holder := next((other for other in rivals if _is_inside(member, other)), None):
        return holder
    rivals = [other for other in rivals if not _is_inside(other, member)]
    # Without cancel-in-progress, a second member just waits. A third cancels the waiting one.
    return rivals[0] if len(rivals) >= (1 if member.cancels_running else 2) else None


def _simultaneous(one: GroupMember, other: GroupMember) -> bool:
    for ours, theirs in zip(one.path, other.path, strict=False):
        if ours != theirs:
            return ours.job not in theirs.after and theirs.job not in ours.after
    return True


def _is_inside(inner: GroupMember, outer: GroupMember) -> bool:
    """Whether `outer` contains or calls `inner`, and so cannot end before `inner` does."""
    if inner.path == outer.path:
        return inner.job is None
    return inner.path[: len(outer.path)] == outer.path


def _between_runs(member: GroupMember, *, for_pulls: bool) -> Finding:
    victim = "one that is running" if member.cancels_running else "one that is waiting its turn"
    own = "github.event.pull_request.number || github.run_id" if for_pulls else "github.run_id"
    return Finding(
        "warning",
        "concurrency_across_runs",
        member.file,
        f"Gated runs can share the concurrency group of {member.label}, "
        f"`{member.setting.group}`, so a new one cancels {victim}.",
        f"Add `-${{{{ {own} }}}}` to the group, or remove it. To take turns on purpose, write "
        "`queue: max` and no cancel-in-progress, where your GitHub has that.",
    )


def _within_a_run(member: GroupMember, rival: GroupMember) -> Finding:
    start = f"The concurrency group of {member.label}, `{member.setting.group}`, is"
    other = f"{rival.label} in {rival.file}" if rival.file != member.file else rival.label
    if _is_inside(member, rival):
        message = f"{start} held by {other}, which waits for it. GitHub cancels such a deadlock."
        remedy = "Keep the group in only one of the two places."
    else:
        pairs = zip(member.path, rival.path, strict=False)
        ours, theirs = next(pair for pair in pairs if pair[0] != pair[1])
        if (member.file, member.job) != (rival.file, rival.job):
            sharers, remedy = other, f"Add `-{member.job or member.file}` to the group."
        elif member.job and ours is member.path[-1]:
            sharers = "the other jobs of its matrix"
            remedy = "Add `-${{ strategy.job-index }}` to the group."
        else:
            callers = " and ".join(dict.fromkeys(f"'{copy.job}'" for copy in (ours, theirs)))
            sharers = f"its other calls from {callers}"
            remedy = "Add an input that differs in each call, as `-${{ inputs.NAME }}`, to it."
        message = f"{start} shared with {sharers}, so they can cancel each other in one run."
    return Finding("warning", "concurrency_within_run", member.file, message, remedy)
