"""Planning a suite: the workflow run that tests released files for an onward channel."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from bot.builds import variables
from bot.builds.model import Build, BuildRequest, Dispatch
from bot.builds.policies import InForce
from bot.builds.start import build_id_of
from bot.db.database import Database
from bot.errors import BadInput
from bot.github import actions, git
from bot.index.records import read_publications
from bot.policy.cell import Cell
from bot.policy.model import Channel, Policy, Workflow
from bot.policy.patterns import fill, placeholders
from bot.policy.plan import PlannedRun, plan_cell, planned_run, workflows_of
from bot.releases.model import DISCARDABLE, WAITING, Promotion
from bot.releases.onward.candidates import in_suite
from bot.store.urls import open_store
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord, Receipt
from bot.wheels.released import manifests_of
from bot.words import version_placeholder
from bot.work.context import Context

_RESOLVED_LATE = ("id", "channel", "head_repository", "head_sha")


async def tested_by(db: Database, suite: Build) -> list[Promotion]:
    """Return the onward promotions whose files the run `suite` tests."""
    found = await db.promotions.of_run(suite.repository, suite.released[0].run_id)
    return [promotion for promotion in found if promotion.suite_id == suite.id]


async def choose_suites(
    context: Context, current: InForce, promotions: Sequence[Promotion], sources: Sequence[Receipt]
) -> dict[str, str]:
    """Assign a test run (suite) to each onward promotion that has no usable suite yet.

    Returns suite ids by promotion id. Promotions share a suite where they can. A suite's id is
    derived from the promotions alone, so that a new database finds a run that is under way.
    """
    channel = current.policy.channels[promotions[0].channel]

    async def is_unusable(suite_id: str | None, cells: Iterable[Cell]) -> bool:
        """Whether a suite failed to start, omits a cell, or ended and must be run again.

        It must be run again if its run was deleted, or the policy has changed.
        """
        if (suite := await context.db.builds.first(id=suite_id)) is None:
            return False
        tested = {cell for cell in cells if in_suite(current.policy, channel, cell)}
        if suite.error or not tested.issubset(suite.cells):
            return True
        if suite.state != "finished" or not suite.run_id:
            return False
        run = await actions.get_run(await context.github(current.repository), suite.run_id)
        return run is None or suite.policy_sha256 != current.sha256

    lacking: dict[str | None, Promotion] = {}
    for promotion in (promotion for promotion in promotions if promotion.state in DISCARDABLE):
        stuck = promotion.state in ("refused", "expired", "testing")
        planned = await context.db.builds.count(id=promotion.suite_id)
        if not planned or (stuck and await is_unusable(promotion.suite_id, promotion.cells)):
            lacking[promotion.source_id] = promotion
    chosen: dict[str, str] = {}
    receipts = (receipt for receipt in sources if receipt.id in lacking)
    for group in _groups(current.policy, promotions[0].channel, receipts):
        ids = [lacking[receipt.id].id for receipt in group]
        suite_id = build_id_of(*ids, "suite")
        cells = [cell for receipt in group for cell in lacking[receipt.id].cells]
        while await is_unusable(suite_id, cells):
            suite_id = build_id_of(suite_id, "again")
        chosen |= dict.fromkeys(ids, suite_id)
    return chosen


def _groups(policy: Policy, name: str, receipts: Iterable[Receipt]) -> list[list[Receipt]]:
    """Split one run's receipts into groups that a single run of the channel's suite can test.

    There are several only if a workflow's platforms or inputs cannot cover them all.
    """
    groups: list[list[Receipt]] = []
    unknown = *_RESOLVED_LATE, *policy.variables_of(policy.channels[name])
    stand_ins = dict.fromkeys(unknown, "0" * 100)
    for receipt in sorted(receipts, key=lambda receipt: receipt.id):
        for group in groups:
            with suppress(BadInput):
                _planned(policy, name, [*group, receipt], stand_ins)
                group.append(receipt)
                break
        else:
            groups.append([receipt])
    return groups


async def plan_suite(context: Context, current: InForce, promotion: Promotion) -> Build:
    """Plan, without storing it, the test run for a promotion and the others with its suite id.

    Raises BadInput if the policy cannot test these releases.
    """
    policy, repository, name = current.policy, current.repository, promotion.channel
    assert promotion.suite_id
    waiting = await context.db.promotions.of_run(repository, promotion.run_id, state=WAITING)
    ids = {p.source_id or "" for p in (promotion, *waiting) if p.suite_id == promotion.suite_id}
    channel, branch = policy.channels[name].as_suite, current.info.default_branch
    origin = policy.channels[channel.takes_from or ""].destination
    found = await context.blocking(read_publications, open_store(origin.home), origin, ids)
    receipts = [begun.receipt for begun in found]
    records = [
        (receipt, cell) for receipt in receipts for cell in _tested(policy, channel, receipt)
    ]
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
        released=tuple(manifest for pair in records for manifest in manifests_of(*pair, origin)),
        dispatch=Dispatch(inputs=run.inputs),
        branch=branch,
        branch_sha=head,
    )


def _tested(policy: Policy, channel: Channel, receipt: Receipt) -> list[CellRecord]:
    return [cell for cell in receipt.cells if in_suite(policy, channel, Cell.of(cell))]


def _workflow_for(policy: Policy, channel: Channel, cells: Sequence[Cell]) -> str:
    """Return the name of a workflow that can test all these cells in one run, or raise BadInput."""
    platforms = {cell.platform for cell in cells}
    for name, workflow in workflows_of(policy, channel).items():
        if platforms <= set(workflow.platforms) and (workflow.fan_out or len(cells) == 1):
            return name
    need = " with fan_out" if cells[1:] else ""
    raise BadInput(f"The channel has no workflow{need} for {' and '.join(sorted(platforms))}.")


def _planned(
    policy: Policy, name: str, receipts: Sequence[Receipt], known: Mapping[str, str]
) -> PlannedRun:
    """Plan one workflow run that tests all these releases. Raises BadInput if none can."""
    channel = policy.channels[name].as_suite
    tested = {receipt.id: _tested(policy, channel, receipt) for receipt in receipts}
    records = {Cell.of(cell): (key, cell) for key, cells in tested.items() for cell in cells}
    if not all(tested.values()):
        raise BadInput("One of the releases has no cell that the suite tests. Promote again.")
    if len(records) < sum(map(len, tested.values())):
        raise BadInput("One run cannot test two releases of the same cell.")
    key = _workflow_for(policy, channel, list(records))
    workflow, url = policy.workflows[key], policy.channels[channel.takes_from or ""].release_url
    cells = [plan_cell(policy, channel, cell) for cell in records]
    if idle := next((cell for cell in cells if not cell.tested), None):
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
    """Return the placeholder values, such as index URL and version, for a cell's test jobs."""
    family = {} if tested[1:] else {"family": tested[0]}
    values = {"receipt": receipt_id, "index_url": fill(url, Cell.of(record).values | family)}
    names = filter(None, (parse_name(file.name) for file in record.files))
    versions = {version_placeholder(name.project): str(name.version) for name in names}
    keys = [key for key in map(version_placeholder, workflow.packages) if key in versions]
    values |= {key: versions[key] for key in keys}
    if keys:
        values["version"] = versions[keys[0]]
    if record.commit and record.commit.isalnum():
        values["sha"] = record.commit
    return values
