"""The run that tests a release for an onward channel, and builds nothing."""

from collections.abc import Sequence

from bot.builds import variables
from bot.builds.model import Build, BuildRequest, Dispatch
from bot.builds.policies import InForce
from bot.errors import BadInput
from bot.github import git
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import fill, placeholders
from bot.policy.plan import plan_cell, planned_run, workflows_of
from bot.releases.model import Promotion
from bot.wheels.manifest import Manifest
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord, Receipt
from bot.words import version_placeholder
from bot.work.context import Context


def suite_workflow(policy: Policy, channel: Channel, cells: Sequence[Cell]) -> str:
    """The one workflow that can test all these cells in one run."""
    platforms = {cell.platform for cell in cells}
    for name, workflow in workflows_of(policy, channel).items():
        if platforms <= set(workflow.platforms) and (workflow.fan_out or len(cells) == 1):
            return name
    need = " with fan_out" if cells[1:] else ""
    raise BadInput(f"The channel has no workflow{need} for {' and '.join(sorted(platforms))}.")


async def plan_suite(
    context: Context,
    current: InForce,
    promotion: Promotion,
    source: Receipt,
    released: Sequence[Manifest],
) -> Build:
    """Nothing is stored. Raises BadInput if the policy cannot test this release."""
    policy, repository = current.policy, current.repository
    channel = policy.channels[promotion.channel].as_suite
    name = suite_workflow(policy, channel, promotion.cells)
    workflow, branch = policy.workflows[name], current.info.default_branch
    cells = [plan_cell(policy, channel, cell) for cell in promotion.cells]
    if idle := next((each for each in cells if not each.tested), None):
        raise BadInput(f"The channel tests no family of {idle.label}. Check its `test`.")
    wanted = {key for text in (workflow.inputs or {}).values() for key in placeholders(text)}
    resolved = await variables.resolve(context, policy, channel, wanted)
    head = await git.branch_head(await context.github(repository), branch)
    assert promotion.suite_id
    known = resolved | {
        "id": promotion.suite_id,
        "receipt": source.id,
        "channel": promotion.channel,
    }
    known |= {"head_repository": repository, "head_sha": head or ""}
    url = policy.channels[source.channel].release_url or ""
    own = {
        Cell.of(record): _values(record, planned.tested, workflow, url)
        for record, planned in zip(source.cells, cells, strict=True)
    }
    run = planned_run(policy, channel, name, cells, known, own=own)
    for key, text in (workflow.inputs or {}).items():
        if lacking := sorted(set(placeholders(text)) & set(placeholders(run.inputs[key]))):
            raise BadInput(f"Input {key} needs {{{lacking[0]}}}, which has no one value here.")
    return Build(
        id=promotion.suite_id,
        repository=repository,
        channel=promotion.channel,
        workflow=name,
        file=workflow.file,
        policy_sha256=current.sha256,
        state="queued",
        created_at=context.now(),
        request=BuildRequest(trigger="suite", variables=resolved, promotion_id=promotion.id),
        cells=promotion.cells,
        released=tuple(released),
        dispatch=Dispatch(inputs=run.inputs),
        branch=branch,
        branch_sha=head,
    )


def _values(
    record: CellRecord, tested: Sequence[str], workflow: Workflow, url: str
) -> dict[str, str]:
    """What a cell's test jobs need to install it."""
    family = {} if tested[1:] else {"family": tested[0]}
    values = {"index_url": fill(url, Cell.of(record).values | family)}
    names = filter(None, (parse_name(file.name) for file in record.files))
    versions = {version_placeholder(each.project): str(each.version) for each in names}
    keys = [key for key in map(version_placeholder, workflow.packages) if key in versions]
    values |= {key: versions[key] for key in keys}
    if keys:
        values["version"] = versions[keys[0]]
    if record.commit and record.commit.isalnum():
        values["sha"] = record.commit
    return values
