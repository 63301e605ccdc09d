"""The run that tests releases for an onward channel. It builds nothing."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from bot.builds import variables
from bot.builds.model import Build, BuildRequest, Dispatch
from bot.builds.policies import InForce
from bot.db.database import Database
from bot.errors import BadInput
from bot.github import git
from bot.index.records import read_all
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import fill, placeholders
from bot.policy.plan import PlannedRun, plan_cell, planned_run, workflows_of
from bot.releases.model import WAITING, Promotion
from bot.releases.runs import promotions_of_run
from bot.store.urls import open_store
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord, Receipt
from bot.wheels.released import manifests_of
from bot.words import version_placeholder
from bot.work.context import Context

_RESOLVED_LATE = ("id", "channel", "head_repository", "head_sha")


async def tested_by(db: Database, suite: Build) -> list[Promotion]:
    """The promotions that a suite tests."""
    found = await promotions_of_run(db, suite.repository, suite.released[0].run_id)
    return [each for each in found if each.suite_id == suite.id]


def suite_groups(policy: Policy, name: str, receipts: Iterable[Receipt]) -> list[list[Receipt]]:
    """Split one run's receipts into groups that a single run of the channel's suite can test.

    There are several only if a workflow's platforms or inputs cannot cover them all.
    """
    groups: list[list[Receipt]] = []
    stand_ins = dict.fromkeys(
        (*_RESOLVED_LATE, *policy.variables_of(policy.channels[name])), "0" * 100
    )
    for receipt in sorted(receipts, key=lambda each: each.id):
        for group in groups:
            with suppress(BadInput):
                _planned(policy, name, [*group, receipt], stand_ins)
                group.append(receipt)
                break
        else:
            groups.append([receipt])
    return groups


async def plan_suite(context: Context, current: InForce, promotion: Promotion) -> Build:
    """The suite of a promotion, and of those that wait for the same one. Nothing is stored.

    Raises BadInput if the policy cannot test these releases.
    """
    policy, repository, name = current.policy, current.repository, promotion.channel
    assert promotion.suite_id
    waiting = await promotions_of_run(context.db, repository, promotion.run_id, state=WAITING)
    ids = {x.source_id or "" for x in (promotion, *waiting) if x.suite_id == promotion.suite_id}
    channel, branch = policy.channels[name].as_suite, current.info.default_branch
    origin = policy.channels[channel.takes_from or ""].destination
    found = await context.blocking(read_all, open_store(origin.home), origin, ids)
    receipts = [each.receipt for each in found]
    records = [(receipt, cell) for receipt in receipts for cell in receipt.cells]
    cells = tuple(Cell.of(cell) for _, cell in records)
    workflow = policy.workflows[_workflow_for(policy, channel, cells)]
    wanted = {key for text in (workflow.inputs or {}).values() for key in placeholders(text)}
    resolved = await variables.resolve(context, policy, channel, wanted)
    head = await git.branch_head(await context.github(repository), branch)
    late = zip(_RESOLVED_LATE, (promotion.suite_id, name, repository, head or ""), strict=True)
    run = _planned(policy, name, receipts, resolved | dict(late))
    return Build(
        id=promotion.suite_id,
        repository=repository,
        channel=name,
        workflow=run.name,
        file=workflow.file,
        policy_sha256=current.sha256,
        state="queued",
        created_at=context.now(),
        request=BuildRequest(trigger="suite", variables=resolved),
        cells=cells,
        released=tuple(each for pair in records for each in manifests_of(*pair, origin)),
        dispatch=Dispatch(inputs=run.inputs),
        branch=branch,
        branch_sha=head,
    )


def _workflow_for(policy: Policy, channel: Channel, cells: Sequence[Cell]) -> str:
    """The workflow that can test all these cells in one run."""
    platforms = {cell.platform for cell in cells}
    for name, workflow in workflows_of(policy, channel).items():
        if platforms <= set(workflow.platforms) and (workflow.fan_out or len(cells) == 1):
            return name
    need = " with fan_out" if cells[1:] else ""
    raise BadInput(f"The channel has no workflow{need} for {' and '.join(sorted(platforms))}.")


def _planned(
    policy: Policy, name: str, receipts: Sequence[Receipt], known: Mapping[str, str]
) -> PlannedRun:
    """One run for these releases, or BadInput that says why there can be none."""
    channel = policy.channels[name].as_suite
    records = {Cell.of(cell): (each.id, cell) for each in receipts for cell in each.cells}
    if len(records) < sum(len(each.cells) for each in receipts):
        raise BadInput("One run cannot test two releases of the same cell.")
    key = _workflow_for(policy, channel, list(records))
    workflow, url = policy.workflows[key], policy.channels[channel.takes_from or ""].release_url
    cells = [plan_cell(policy, channel, cell) for cell in records]
    if idle := next((each for each in cells if not each.tested), None):
        raise BadInput(f"The channel tests no family of {idle.label}. Check its `test`.")
    own = {x.cell: _values(*records[x.cell], x.tested, workflow, url or "") for x in cells}
    run = planned_run(policy, channel, key, cells, known, own=own)
    for input_name, text in (workflow.inputs or {}).items():
        if lacking := sorted(set(placeholders(text)) & set(placeholders(run.inputs[input_name]))):
            raise BadInput(
                f"Input {input_name} needs {{{lacking[0]}}}, which has no one value here."
            )
    return run


def _values(
    receipt_id: str, record: CellRecord, tested: Sequence[str], workflow: Workflow, url: str
) -> dict[str, str]:
    """What a cell's test jobs need to install it."""
    family = {} if tested[1:] else {"family": tested[0]}
    values = {"receipt": receipt_id, "index_url": fill(url, Cell.of(record).values | family)}
    names = filter(None, (parse_name(file.name) for file in record.files))
    versions = {version_placeholder(each.project): str(each.version) for each in names}
    keys = [key for key in map(version_placeholder, workflow.packages) if key in versions]
    values |= {key: versions[key] for key in keys}
    if keys:
        values["version"] = versions[keys[0]]
    if record.commit and record.commit.isalnum():
        values["sha"] = record.commit
    return values
