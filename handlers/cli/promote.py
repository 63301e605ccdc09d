"""The `wheelgate promote` command, which releases a run by hand, using the server's database."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from bot.db.lock import DatabaseInUse, server_lock
from bot.markdown import plain
from bot.releases import approval
from bot.releases.model import OPEN, Promotion
from bot.releases.onward.queueing import promote_onward
from bot.signing.envelope import signer_of
from bot.signing.flow import sign_release
from bot.work.context import Context
from bot.work.keys import ReleaseKey
from handlers.cli import options
from handlers.cli.release import ReasonOption, decision_of, named_run
from handlers.cli.server_env import Actor, server_context
from handlers.cli.verdict import show_verdict

START_SECONDS = 5
"""The minimum number of seconds to wait for a promotion to start, even if --wait is shorter."""


async def promote(
    run: Annotated[str, typer.Argument(help="A run's id or URL. With --to, also a receipt's id.")],
    to: Annotated[
        str | None, typer.Option(metavar="CHANNEL", help="The onward channel that takes it.")
    ] = None,
    repository: options.RepositoryName = None,
    reason: ReasonOption = "Promoted by hand.",
    actor: Actor = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check all, write nothing.")] = False,
    wait: Annotated[int, typer.Option(min=0, help="Seconds to wait for the server.")] = 300,
) -> None:
    """Release the passing cells of a run that is not released automatically.

    It never overrides the gate.
    """
    is_receipt = to and "/" not in run
    name, run_id = (repository, 0) if is_receipt else named_run(run, repository)

    async with server_context(name) as (context, served):
        decision = decision_of(actor, reason, context.now())
        signer_of(context.settings)  # A bad key is refused before anything ships.
        if to:
            source = run if is_receipt else str(run_id)
            queued = await promote_onward(context, served, source, to, decision, dry_run=dry_run)
        else:
            asked = await approval.promote(context, served, run_id, decision, dry_run=dry_run)
            if not (queued := asked.promotions):
                show_verdict(asked.verdict)
                raise typer.Exit(options.EXIT[asked.verdict.state])
        done = queued if dry_run else await _wait_for(context, queued, wait)
        for promotion in done:
            typer.echo(f"{promotion.id}: {promotion.state_text}")
            if promotion.yanked:
                typer.echo(f"  To offer it again, run wheelgate unyank {promotion.id}.")
            warnings = promotion.receipt.warnings if promotion.receipt else ()
            for line in promotion.details + warnings:
                typer.echo(f"  {plain(line)}")
            if discard := promotion.discarded:
                typer.echo(f"  {plain(f'Discarded by {discard.actor}: {discard.reason}', 800)}")
        if not dry_run:
            for promotion in done:  # There may be no server running to sign it.
                await sign_release(context, served, promotion.id)
    states = {"yanked" if item.yanked else item.state for item in done} - {"released", "shadow"}
    raise typer.Exit(1 if states - set(OPEN) else 3 if states else 0)


async def _wait_for(
    context: Context, promotions: Sequence[Promotion], wait: int
) -> Sequence[Promotion]:
    """Wait up to `wait` seconds for queued promotions to be processed, and return them updated."""
    db, ids = context.db, [promotion.id for promotion in promotions if promotion.state != "refused"]
    deadline = time.monotonic() + wait
    while await db.promotions.count(id=ids, state=("queued", "publishing")):
        if not await db.replicas.alive(context.settings.lease_seconds):
            await _promote_without_server(context, ReleaseKey(promotions[0].store), deadline)
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(0.2)
    after = {promotion.id: promotion for promotion in await db.promotions.find(id=ids)}
    return [after.get(promotion.id, promotion) for promotion in promotions]


async def _promote_without_server(context: Context, key: ReleaseKey, deadline: float) -> None:
    """Process a release store's queued promotions once in this process, as no server is running.

    Work that has begun is finished even after the deadline.
    """
    from bot.work.engine import run_engine  # DBOS is slow to import.
    from handlers.work import FLOWS

    with suppress(DatabaseInUse), server_lock(context.settings.database_url):
        async with run_engine(context, FLOWS, only=key) as engine:
            patience = max(deadline, time.monotonic() + START_SECONDS)
            while not engine.results and str(key) in await context.db.work.busy():
                if time.monotonic() > patience and not engine.is_working:
                    break
                await asyncio.sleep(0.05)
        if failure := next(filter(None, engine.results), None):
            raise failure
