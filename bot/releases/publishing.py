"""Checking and publishing one promotion, or finishing one that was interrupted."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial

from bot import words
from bot.builds import policies
from bot.builds.announce import announcements
from bot.builds.model import Build
from bot.db.notes import Kind
from bot.errors import BadInput, Refused, WheelgateError
from bot.gate.terms import Terms
from bot.gate.verdict import CellVerdict
from bot.index import catalog
from bot.index.checks import prepare
from bot.index.copying import abort_begun
from bot.index.fence import Fence, Stale
from bot.index.ledger import Publication, read_yanks
from bot.index.pins import contents_for
from bot.index.plan import Plan
from bot.index.publish import NotInstallable, Yanked, confirm, has_landed, publish
from bot.index.records import publication_of
from bot.index.yanks import set_yanked, unmarked_note
from bot.model import Model
from bot.releases import preparing, waiting
from bot.releases.clearance import Stop, refused
from bot.releases.latest import newer_releases
from bot.releases.model import OWN_ACTOR, Decision, Promotion, PromotionState
from bot.releases.onward.earlier_tests import original_stopped
from bot.releases.sources import Shipment, clear
from bot.releases.stops import held, stopped, yanked_here_or_upstream
from bot.store.directory import DirectoryStore
from bot.store.probe import ignored_guards
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt
from bot.work.context import Context
from bot.work.keys import ReleaseKey
from bot.work.queue import Wake

CONFIRM_SECONDS = 15
"""How often `release_url` is polled, at first, to see if another tool's pages list a release."""
CONFIRM_EAGERLY = timedelta(minutes=10)
NOT_INSTALLABLE = "Its files are in the store, but it cannot be installed yet."
GUARDED = Kind("store-guarded", Model, keep_days=30)
"""Remembers, by URL, the stores that were found to enforce conditional writes."""
ACCEPTED = Kind("doubt-accepted", Model)
"""Remembers, for each store, the warnings about wheels that a maintainer has already accepted."""


async def attempt(
    context: Context, build: Build, promotion: Promotion, *, dry_run: bool
) -> Receipt | Stop | None:
    """Run every check on a promotion, then publish it. Returns its receipt, or why it stopped.

    A dry run that would have published stops in state `shadow`. Returns None if another task has
    changed the promotion's state meanwhile.
    """
    frozen = await policies.frozen_terms(context.db, build)
    stop = expired(context, promotion, frozen)
    if stop := stop or await held(context, build.repository, promotion.channel):
        return stop
    cleared = await clear(context, build, promotion)
    if isinstance(cleared, Stop):
        return cleared
    fence = None if dry_run else await context.blocking(Fence, cleared.today.channel.destination)
    if fence and fence.marks:
        raise Stale(f"A removal has begun in {promotion.store} meanwhile.")
    plan = await checked_plan(context, cleared.cells, cleared.frozen, cleared.today)
    if isinstance(plan, Stop):
        if plan.awaited and not promotion.source_id:
            await waiting.remember(context, promotion, frozen, plan.awaited)
        return plan
    if stop := await _unaccepted(context, promotion, plan, dry_run=dry_run):
        return stop
    if fence is None:
        files = words.count(sum(map(len, plan.files)), "file")
        return Stop("shadow", (f"{files} would go to {promotion.store}.", *plan.warnings))
    stop = await _unguarded(context, plan.destination)
    return stop or await _begin(context, build, promotion, cleared, plan, fence)


async def _unaccepted(
    context: Context, promotion: Promotion, plan: Plan, *, dry_run: bool
) -> Stop | None:
    """Stop an unapproved promotion if its plan has a warning that a maintainer must accept.

    Otherwise record those warnings as accepted, so that each needs approval only once per store.
    """
    notes, store = context.db.notes, promotion.store
    new = [key for key in plan.doubts if not await notes.get(ACCEPTED, store, key)]
    if new and not (promotion.approval or promotion.source_id):
        advice = f"A maintainer can promote run {promotion.run_id}, and so accept this for good."
        return Stop("unapproved", (*dict.fromkeys(plan.doubts[key] for key in new), advice))
    if not dry_run:
        for key in new:
            await notes.put(ACCEPTED, store, key, Model())
    return None


async def _begin(
    context: Context,
    build: Build,
    promotion: Promotion,
    cleared: Shipment,
    plan: Plan,
    fence: Fence,
) -> Receipt | Stop | None:
    """Claim the store's write fence and publish, unless a hold, discard or yank just arrived."""
    # Claim and state come first: a hold or discard that `stopped` misses then sees it, and says so.
    await context.blocking(fence.claim)
    if not await _move(context, build, promotion, promotion.state, "publishing"):
        return None
    try:
        current = await policies.required(context, build.repository, afresh=False)
        stop = await stopped(context, current, promotion)
        stop = stop or await original_stopped(context, current, cleared.receipt)
    except WheelgateError:
        await _move(context, build, promotion, "publishing", "queued")
        raise
    if stop:
        await _move(context, build, promotion, "publishing", "queued")
        await context.wake(Wake(ReleaseKey(promotion.store)))
        return stop

    def begin(draft: Receipt) -> None:
        fence.begin(draft)
        # A yank writes its log and then looks for drafts, so one of us sees the other's write.
        if stop := yanked_here_or_upstream(current.policy, promotion):
            raise Refused(stop.details[0])

    return await _publish(context, build, promotion, cleared, plan, begin)


async def _move(
    context: Context, build: Build, promotion: Promotion, old: PromotionState, new: PromotionState
) -> bool:
    """Move a promotion from state `old` to `new`. Returns True if it is now in state `new`."""
    after = await context.db.promotions.change(
        promotion.id,
        lambda now: now.replace(state=new, details=()) if now.state == old else now,
        *announcements(build, urgent=False),
    )
    return after.state == new


async def _unguarded(context: Context, where: Destination) -> Stop | None:
    """Refuse a bucket that ignores conditional writes. Directory stores always enforce them."""
    store = await context.blocking(open_store, where.home)
    if isinstance(store, DirectoryStore) or await context.db.notes.get(GUARDED, store.public_url):
        return None
    if ignored := await context.blocking(ignored_guards, store):
        fault = f"{store.url} ignores {', '.join(ignored)}, so a release could be overwritten."
        advice = "Use a store that enforces conditional writes, as S3 and MinIO do."
        return refused(f"{fault} {advice}")
    await context.db.notes.put(GUARDED, store.public_url, "", Model())
    return None


async def finish(
    context: Context, build: Build, promotion: Promotion, where: Destination, begun: Publication
) -> Receipt | Stop:
    """Publish the rest of a promotion that has begun or, if it may no longer ship, yank it."""
    draft, store = begun.receipt, open_store(where.home)
    if begun.finished:
        await context.blocking(catalog.add, store, catalog.entries_of([draft]))
        return draft
    if (await context.blocking(read_yanks, store)).standing(draft.id):
        return await _abandon(context, where, promotion, ())
    # Another tool already lists the copied files, so the checks can no longer stop them.
    if not where.pages and await context.blocking(has_landed, where, draft):
        await context.blocking(catalog.add, store, catalog.entries_of([draft]))
        return await _write(context, where, promotion, draft, partial(confirm, where, draft))
    rest = await check_draft(context, build, promotion, draft)
    if not isinstance(rest, Stop):
        return await _publish(context, build, promotion, *rest)
    if rest.undecided:
        rerun = ("Its run is being re-run, and the result decides.",)
        return Stop("publishing", rest.details if rest.state == "waiting" else rerun)
    return await _abandon(context, where, promotion, rest.details)


async def check_draft(
    context: Context, build: Build, promotion: Promotion, draft: Receipt
) -> tuple[Shipment, Plan] | Stop:
    """Repeat every check for a promotion that has already written its draft receipt."""
    frozen = await policies.frozen_terms(context.db, build)
    cleared = expired(context, promotion, frozen) or await clear(context, build, promotion, draft)
    if isinstance(cleared, Stop):
        return cleared
    plan = await checked_plan(context, cleared.cells, cleared.frozen, cleared.today)
    if isinstance(plan, Stop):
        return plan
    if {file.url for cell in plan.files for file in cell} != {file.url for file in draft.files}:
        return refused("Today's policy would release other files.")
    return cleared, plan


async def _publish(
    context: Context,
    build: Build,
    promotion: Promotion,
    cleared: Shipment,
    plan: Plan,
    begin: Callable[[Receipt], None] | None = None,
) -> Receipt | Stop:
    warnings = cleared.receipt.warnings + await newer_releases(context.db, build, promotion)
    # A retry is recorded before it starts, so the stored build has all retries of the judged run.
    retries = (await context.db.builds.get(build.id)).retries or cleared.receipt.retries
    receipt = cleared.receipt.replace(warnings=warnings, retries=retries)
    uploads = await preparing.uploads_of(context, build)
    write = partial(publish, plan, receipt, begin=begin, ahead=uploads)
    return await _write(context, plan.destination, promotion, receipt, write)


async def _write(
    context: Context,
    where: Destination,
    promotion: Promotion,
    draft: Receipt,
    write: Callable[[], Receipt],
) -> Receipt | Stop:
    try:
        return await context.blocking(write)
    except NotInstallable as error:
        pause = CONFIRM_SECONDS if context.now() - draft.promoted_at < CONFIRM_EAGERLY else None
        return Stop("publishing", (NOT_INSTALLABLE, *error.args), again_in=pause)
    except (Refused, BadInput, Yanked) as error:
        if await context.blocking(publication_of, where, promotion.id) is None:
            raise
        return await _abandon(context, where, promotion, (str(error),))


async def _abandon(
    context: Context, where: Destination, promotion: Promotion, why: Sequence[str]
) -> Stop:
    """Give up an unfinished promotion, and yank whatever it has already published.

    If the promotion is yanked already, that yank's actor and reason are kept.
    """
    reason = " ".join(["Its release was not finished.", *why[:1]])
    own = Decision(actor=OWN_ACTOR, reason=reason, at=context.now())
    earlier = (await context.blocking(read_yanks, open_store(where.home))).standing(promotion.id)
    yank = Decision.of(earlier) if earlier else own
    record = await context.blocking(set_yanked, where, promotion.id, True, **vars(yank))
    await context.blocking(abort_begun, where, promotion.id)
    details = (f"Yanked by {yank.actor}: {yank.reason}", *(() if earlier else why[1:]))
    note = await context.blocking(unmarked_note, where, record)
    return Stop("yanked", (*details, note) if note else details, yank=yank)


def expired(context: Context, promotion: Promotion, frozen: Terms) -> Stop | None:
    days = frozen.channel.staging_days
    if context.now() - promotion.created_at > timedelta(days=days):
        advice = "Promote it again." if promotion.source_id else "Start a new build."
        message = f"It waited longer than staging_days ({days}). {advice}"
        return Stop("expired", (message, *promotion.details))
    return None


async def checked_plan(
    context: Context, cells: Sequence[CellVerdict], frozen: Terms, today: Terms
) -> Plan | Stop:
    """Check the cells' files under today's policy and the frozen one, and return today's plan."""
    try:
        plan = await _prepare(context, cells, today)
        problems = plan.problems
        if not problems and contents_for(frozen) != contents_for(today):
            problems = (await _prepare(context, cells, frozen)).problems
            # Naming a project in keep_released is how a conflict is settled after the fact.
            problems = tuple(problem for problem in problems if problem.code != "conflict")
    except (Refused, BadInput) as error:
        return refused(str(error))
    if problems:
        conflict = any(problem.code == "conflict" for problem in problems)
        return Stop("conflict" if conflict else "refused", tuple(p.message for p in problems[:20]))
    if plan.waiting:
        return Stop("waiting", plan.waiting[:20], undecided=plan.outage, awaited=plan.awaited)
    return plan


async def _prepare(context: Context, cells: Sequence[CellVerdict], terms: Terms) -> Plan:
    manifests, where = [cell.manifests for cell in cells], terms.channel.destination
    return await context.blocking(prepare, manifests, where, contents_for(terms))
