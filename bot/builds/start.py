"""Planning and queueing builds, for every trigger and command."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from bot.builds import variables
from bot.builds.announce import announcements
from bot.builds.model import Build, BuildRequest, Dispatch, RunRecord
from bot.builds.policies import InForce
from bot.errors import BadInput
from bot.github import git
from bot.github.model import Proposal
from bot.policy.model import Channel, Policy
from bot.policy.patterns import fill, placeholders
from bot.policy.plan import (
    PlannedRun,
    Selection,
    building_channel,
    plan_cell,
    plan_cells,
    plan_runs,
)
from bot.policy.refs import source_of
from bot.work.context import Context
from bot.work.keys import DispatchKey
from bot.work.queue import Wake


@dataclass(frozen=True)
class Trigger:
    """What starts a build: the kind of event, and the user or pull request behind it."""

    kind: str
    actor: str | None = None
    head: Proposal | None = None
    nonce: str = ""
    """Set to force a new build: otherwise equal inputs and commits give the same build id."""


async def plan_builds(
    context: Context, current: InForce, channel_name: str, request: Selection, trigger: Trigger
) -> list[Build]:
    """Plan the builds of a request, with every placeholder filled. Nothing is stored."""
    repository, policy, head = current.repository, current.policy, trigger.head
    channel = building_channel(policy, channel_name)
    outline = plan_runs(policy, channel_name, request)
    templates = (template for run in outline for template in run.inputs.values())
    wanted = {name for template in templates for name in placeholders(template)}
    wanted |= variables.watched(policy, channel)
    values = await variables.resolve(context, policy, channel, wanted - request.settings.keys())
    own_branch = head.branch if head and not request.fork else None
    branch = own_branch or current.info.default_branch
    branch_sha = (
        head.sha if head else await git.branch_head(await context.github(repository), branch)
    )
    known = values | {
        "head_repository": head.repository if head else repository,
        "head_sha": branch_sha or "",
    }
    shas = await _source_shas(context, current, channel, request.refs)
    builds = []
    for run in plan_runs(policy, channel_name, request, known):
        if policy.workflows[run.name].inputs is None:
            continue
        chosen, sha = values | dict(request.settings), shas.get(run.cells[0].ref)
        identity = [channel_name, run.name, *_identity(policy, run)]
        identity += [json.dumps(chosen, sort_keys=True), sha or "", trigger.nonce]
        asked = BuildRequest(
            trigger=trigger.kind,
            actor=trigger.actor,
            variables=chosen,
            custom=bool(request.settings),
            source_sha=sha,
        )
        proposed = (head.sha if head else "", request.fork)
        build_id, *other_ids = await ids_of(context, repository, *identity, *proposed)
        builds.append(
            Build(
                id=build_id,
                other_ids=tuple(other_ids),
                repository=repository,
                channel=channel_name,
                workflow=run.name,
                file=run.workflow,
                policy_sha256=current.sha256,
                state="queued",
                created_at=context.now(),
                request=_with_differences(asked, policy, channel, run),
                cells=tuple(plan.cell for plan in run.cells),
                dispatch=Dispatch(inputs=_inputs(run, build_id, shas)),
                branch=branch,
                branch_sha=branch_sha,
                commit=head.sha if head else None,
                pull=head.number if head else None,
                fork=request.fork,
            )
        )
    return builds


def _identity(policy: Policy, run: PlannedRun) -> list[object]:
    if policy.workflows[run.name].fan_out:
        return [sorted((plan.label, plan.families) for plan in run.cells)]
    return [*run.cells[0].cell.key, run.cells[0].families]


def _with_differences(
    asked: BuildRequest, policy: Policy, channel: Channel, run: PlannedRun
) -> BuildRequest:
    """Add to a request how the run's families, cells or Pythons differ from the channel's."""
    workflow, cells = policy.workflows[run.name], [plan.cell for plan in run.cells]
    narrowed = any(plan != plan_cell(policy, channel, plan.cell) for plan in run.cells)
    families = dict.fromkeys(family for plan in run.cells for family in plan.families)
    refs = [cells[0].ref] if workflow.fan_out else []
    whole = plan_cells(policy, channel, workflow.platforms, refs)
    partial = bool({plan.cell for plan in whole}.difference(cells))
    varied = narrowed or any(cell.python not in channel.python for cell in cells)
    return asked.replace(
        families=tuple(families) if narrowed else (),
        partial=partial,
        custom=asked.custom or varied or (partial and channel.scope == "run"),
    )


def build_id_of(*identity: object) -> str:
    return sha256(json.dumps(identity).encode()).hexdigest()[:16]


async def ids_of(context: Context, repository: str, *identity: object) -> list[str]:
    """Return the ids that a run would have under the repository's present and former names.

    The first is the id to use: one that is already stored, or else the id for the present name.
    """
    names = (repository, *await context.names.former(repository))
    ids = [build_id_of(name, *identity) for name in names]
    rows = await context.db.runs.columns("id", "run_id", id=ids) if ids[1:] else ()
    started = {row.id: row.run_id is not None for row in rows}
    return sorted(ids, key=lambda key: (not started.get(key), key not in started))


async def queue_runs(context: Context, planned: Sequence[RunRecord]) -> list[RunRecord]:
    """Store the planned runs that are new, wake the dispatcher, and return the new runs."""
    wakes = [Wake(DispatchKey(run.repository)) for run in planned]
    wakes += [wake for run in planned if run.error for wake in announcements(run)]
    return await context.db.runs.add(*planned, wakes=wakes)


async def requeue_unsent(context: Context, builds: Sequence[Build]) -> list[Build]:
    """Requeue the given builds that are stored as dropped or refused, and return those builds."""
    unsent = ("dropped", "refused")
    planned = {build.id: build for build in builds}

    def anew(known: Build) -> Build:
        return planned[known.id] if known.state in unsent else known

    known = await context.db.builds.find(id=list(planned), state=unsent)
    return [
        await context.db.builds.change(build.id, anew, Wake(DispatchKey(build.repository)))
        for build in known
    ]


async def _source_shas(
    context: Context, current: InForce, channel: Channel, refs: Iterable[str]
) -> dict[str, str]:
    shas, repository = {}, current.repository
    for ref in refs:
        if source := source_of(current.policy, channel, ref):
            github = await context.app.repository(source.repository, shadow=True, via=repository)
            sha = await git.resolve(github, ref)
            if sha is None:
                raise BadInput(f"{source.repository} has no branch or tag '{ref}'.")
            shas[ref] = sha
    return shas


def _inputs(run: PlannedRun, build_id: str, shas: Mapping[str, str]) -> dict[str, str]:
    ref = run.cells[0].ref
    values = {"id": build_id} | ({"sha": shas[ref]} if ref in shas else {})
    inputs = {name: fill(value, values) for name, value in run.inputs.items()}
    for name, value in inputs.items():
        if unfilled := {"sha", "source_repository"} & set(placeholders(value)):
            raise BadInput(
                f"Input {name} needs {{{min(unfilled)}}}, but no source of the channel has '{ref}'."
            )
    return inputs
