"""Checking a run's passed targets as a promotion would, and making their known-good entries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.builds import policies
from bot.builds.model import Build
from bot.builds.policies import InForce
from bot.errors import Unavailable
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict, Verdict
from bot.index.pins import contents_for
from bot.index.plan import Plan
from bot.index.repair import sidecar_sha256
from bot.known_good.model import Entry, OfferedFile
from bot.known_good.rules import PassedTarget, built_at, passed_targets
from bot.known_good.selection import select
from bot.known_good.site import Site
from bot.logs import log
from bot.releases.clearance import Stop
from bot.releases.latest import why_surprising
from bot.releases.publishing import checked_plan
from bot.releases.receipts import has_files
from bot.releases.sources import FreshRun, read_run, why_forbidden
from bot.store.base import in_parallel
from bot.store.urls import open_store
from bot.wheels.contents import WheelSet, page_order
from bot.wheels.environment import Environment
from bot.wheels.manifest import StagedFile
from bot.wheels.metadata import Wheel
from bot.work.context import Context


@dataclass
class Admission:
    """The outcome of checking a run's passed targets: the entries to add to the indexes."""

    entries: list[Entry] = field(default_factory=list)
    waits: bool = False
    """True if a later try may admit more targets, even if the run does not change."""
    verdicts: tuple[Verdict, ...] = ()
    """The run's verdicts under its frozen policy and today's. Empty if GitHub was not read."""


async def admit(
    context: Context, current: InForce, build: Build, new: Sequence[PassedTarget]
) -> Admission:
    """Make known-good entries for the targets that pass every check of a promotion.

    The staged files are checked first, and then the run is read again from GitHub.
    """
    frozen = await policies.frozen_terms(context.db, build)
    today = build.terms(current.policy, context.today())
    if not (build.run and today) or why_forbidden(context, build, build.run, frozen, today):
        return Admission()
    drafts = await _checked(context, Site(current.policy, build.channel), build, new, frozen, today)
    if not drafts.entries:
        return drafts

    fresh = await read_run(context, current, build, build.run.id, frozen, today)
    if isinstance(fresh, Stop):
        return Admission()
    now = await policies.required(context, build.repository)
    if now.sha256 != current.sha256 or now.info.policy_error:
        return Admission(waits=True)
    verdicts = fresh.clearance.verdict, fresh.clearance.verdict_today
    passing = set.intersection(*({t.identity for t in passed_targets(v)} for v in verdicts))
    sound = [e for e in drafts.entries if (e.cell, e.family, e.location) in passing]
    trusted = await _trusted(context, build, fresh, sound)
    entries = [entry.replace(run_attempt=fresh.run.attempt) for entry in trusted]
    # The run may have changed and changed back, which its next verdict would not tell.
    unsettled = sound != drafts.entries and not fresh.run.finished
    return Admission(entries, drafts.waits or unsettled, verdicts)


async def _trusted(
    context: Context, build: Build, fresh: FreshRun, entries: Sequence[Entry]
) -> list[Entry]:
    """Keep the entries that need no maintainer's approval, or whose files were already released."""
    verdict, today, found = fresh.clearance.verdict, fresh.clearance.today, []
    shipped = await context.db.promotions.find(build_id=build.id, state="released", is_yanked=False)
    cells = {cell.cell: cell for cell in verdict.cells if not today.excludes(cell.cell)}
    for entry in (entry for entry in entries if entry.cell in cells):
        # An index has no wheel of another family, so it does not matter if that is excluded.
        own = [_with_only(cells[entry.cell], entry.family)]
        others = cells.values() if verdict.scope == "run" else own
        together = [_with_only(cell, entry.family) for cell in others]
        surprising = await why_surprising(context.db, build, own, today, whole=False)
        why = await fresh.why_needs_approval(together) or " ".join(surprising)
        if not why or any(p.receipt and has_files(p.receipt, own[0]) for p in shipped):
            found.append(entry)
        else:
            log.info("not known-good", cell=entry.label, family=entry.family, details=[why])
    return found


def _with_only(cell: CellVerdict, family: str) -> CellVerdict:
    return cell.replace(targets=tuple(target for target in cell.targets if target.family == family))


async def _checked(
    context: Context,
    site: Site,
    build: Build,
    new: Sequence[PassedTarget],
    frozen: Terms,
    today: Terms,
) -> Admission:
    """Make an entry for each target whose staged files pass a promotion's checks."""
    by_build: dict[str, list[PassedTarget]] = defaultdict(list)
    for target in new:
        by_build[target.identity[2]].append(target)
    result = Admission()
    for targets in by_build.values():
        # With a build for each family, the others' are no part of this set.
        cell = targets[0].cell.replace(builds=(targets[0].build,))
        plan = await checked_plan(context, [cell], frozen, today)
        if isinstance(plan, Stop):
            log.info("not known-good", cell=cell.label, state=plan.state, details=plan.details)
            result.waits |= plan.state == "waiting"
        else:
            result.entries += await context.blocking(_entries, site, build, targets, plan, today)
    return result


def _entries(
    site: Site, build: Build, targets: Sequence[PassedTarget], plan: Plan, today: Terms
) -> list[Entry]:
    """Make a known-good entry for each target of one staged build, with its family's wheels."""
    cell, result = targets[0].cell.cell, targets[0].build
    manifest, run, rules = result.manifest, build.run, contents_for(today)
    assert manifest
    assert run
    planned = {item.sha256: item.wheel for item in plan.items}

    def read(file: StagedFile) -> tuple[Wheel, bool]:
        """Read a staged wheel's metadata, and whether its `.metadata` sidecar matches.

        A released file of the same name is never used, even under `keep_released`.
        """
        staging, wheel = open_store(manifest.folder_of(file)), planned.get(file.sha256)
        if wheel is None and (info := staging.stat(file.name)):
            wheel = staging.wheel(file.name, info)
        if wheel is None:
            raise Unavailable(f"{staging.url}{file.name} has just been deleted.")
        return wheel, sidecar_sha256(staging, file.name) == wheel.metadata_sha256

    staged = {file.name: file for file in manifest.testable}
    found = in_parallel(read, staged.values())
    wheels, sound = [wheel for wheel, _ in found], {wheel.name for wheel, ok in found if ok}
    environment = Environment.of(cell.platform, cell.python, wheels)
    whole = WheelSet(cell.label, manifest.families, environment, wheels)
    waves = {name: place for place, wave in enumerate(page_order(wheels)) for name in wave}
    known = {target.family: target.known_failures for target in targets[0].cell.targets}

    def entry(family: str) -> Entry:
        chosen = select(whole, family, rules)
        files = (
            OfferedFile(
                **vars(staged[wheel.name].replace(dependencies=None, gpu_code=None)),
                metadata_sha256=wheel.metadata_sha256 if wheel.name in sound else None,
                requires_python=wheel.requires_python,
                wave=waves[wheel.project],
                pinned=wheel.project in chosen.pinned,
                replaceable=rules.keeps(wheel.project),
            )
            for wheel in chosen.wheels
        )
        return Entry(
            **cell.fields,
            family=family,
            workflow=build.workflow,
            build_id=build.id,
            run_id=run.id,
            run_url=run.url,
            run_created_at=run.created_at,
            run_attempt=run.attempt,
            built_at=built_at(result, run),
            location=manifest.location,
            url=site.staged_url(manifest, cell.values | {"family": family}),
            files=tuple(files),
            released_needs=chosen.released_needs,
            withheld=chosen.withheld,
            known_failures=known[family],
        )

    return [made for target in targets if (made := entry(target.family)).files]
