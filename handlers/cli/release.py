"""wheelgate promote, hold, resume, yank and unyank. They use the server's environment."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from bot.builds import policies
from bot.db.lock import DatabaseInUse, server_lock
from bot.errors import BadInput
from bot.markdown import plain
from bot.policy.plan import pick
from bot.releases import approval, holds, yanks
from bot.releases.model import OPEN, PROMOTION_STATES, Decision, Promotion
from bot.work.context import Context
from bot.work.keys import ReleaseKey
from handlers.cli import options
from handlers.cli.remote import parse_run_url
from handlers.cli.server_env import Actor, actor_name, with_context
from handlers.cli.verdict import show_verdict

MAX_REASON = 500

ReasonOption = Annotated[str, typer.Option(help="Why. It is recorded.")]
ReceiptArgument = Annotated[str, typer.Argument(help="A receipt's id, or a run that has only one.")]


def _decision(context: Context, actor: str | None, reason: str) -> Decision:
    if not reason.strip() or len(reason) > MAX_REASON:
        raise BadInput(f"--reason must say why, in at most {MAX_REASON} characters.")
    return Decision(actor=actor_name(actor), reason=plain(reason), at=context.now())


def promote(
    run: Annotated[str, typer.Argument(help="A run's id or URL.")],
    repository: options.RepositoryName = None,
    reason: ReasonOption = "Promoted by hand.",
    actor: Actor = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check all, write nothing.")] = False,
    wait: Annotated[int, typer.Option(min=0, help="Seconds to wait for the server.")] = 300,
) -> None:
    """Release what passes the gate in a run that does not ship by itself. It forces nothing."""
    is_id = run.isascii() and run.isdigit() and len(run) < 19
    name, run_id = (repository, int(run)) if is_id else parse_run_url(run)

    async def action(context: Context) -> int:
        served, decision = context.config.choose(name), _decision(context, actor, reason)
        asked = await approval.promote(context, served, run_id, decision, dry_run=dry_run)
        if not asked.promotions:
            show_verdict(asked.verdict)
            return options.EXIT[asked.verdict.state]
        done = asked.promotions if dry_run else await _wait_for(context, asked.promotions, wait)
        for promotion in done:
            typer.echo(f"{promotion.id}: {PROMOTION_STATES[promotion.state]}")
            for line in promotion.details + (
                promotion.receipt.warnings if promotion.receipt else ()
            ):
                typer.echo(f"  {plain(line)}")
        states = {promotion.state for promotion in done} - {"released", "shadow"}
        return 1 if states - set(OPEN) else 3 if states else 0

    raise typer.Exit(with_context(action))


async def _wait_for(
    context: Context, promotions: Sequence[Promotion], wait: int
) -> Sequence[Promotion]:
    """Wait until the promotions have had their turn in their store's queue."""
    db, ids = context.db, [promotion.id for promotion in promotions]
    deadline = time.monotonic() + wait
    while await db.promotions.count(id=ids, state="queued"):
        if not await db.replicas.alive(context.settings.lease_seconds):
            await _serve_one_turn(context, ReleaseKey(promotions[0].store))
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(0.2)
    return await db.promotions.find(id=ids)


async def _serve_one_turn(context: Context, key: ReleaseKey) -> None:
    """Stand in for a server that is not running."""
    from bot.work.engine import run_engine  # DBOS is slow to import.
    from handlers.work import FLOWS

    with suppress(DatabaseInUse), server_lock(context.settings.database_url):
        async with run_engine(context, FLOWS, only=key) as engine:
            while not engine.results and str(key) in await context.db.work.busy():
                await asyncio.sleep(0.05)
        if failure := next(filter(None, engine.results), None):
            raise failure


def _set_hold(channel: str, name: str | None, actor: str | None, reason: str, *, on: bool) -> bool:
    async def action(context: Context) -> bool:
        repository = context.config.choose(name)
        # The stored policy will do: a hold must work while GitHub is down.
        current = await policies.required(context, repository, afresh=False)
        pick("channel", channel, current.policy.channels)
        change = holds.hold if on else holds.resume
        return await change(context.db, repository, channel, _decision(context, actor, reason))

    return with_context(action)


def hold(
    channel: str,
    reason: ReasonOption,
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Stop a channel's promotions. Its builds go on, and what passes waits."""
    changed = _set_hold(channel, repository, actor, reason, on=True)
    typer.echo(f"Channel {channel} is {'now' if changed else 'already'} on hold.")


def resume(
    channel: str,
    reason: ReasonOption = "Resumed by hand.",
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Let a held channel promote again. What waited is judged again first."""
    changed = _set_hold(channel, repository, actor, reason, on=False)
    typer.echo(f"Channel {channel} {'is resumed' if changed else 'was not on hold'}.")


def _yank(receipt: str, name: str | None, actor: str | None, reason: str, *, on: bool) -> Promotion:
    async def action(context: Context) -> Promotion:
        promotion = await yanks.released(context, context.config.choose(name), receipt)
        decision = _decision(context, actor, reason)
        return await yanks.set_yanked(context, promotion, decision, yanked=on)

    return with_context(action)


def yank(
    receipt: ReceiptArgument,
    reason: ReasonOption,
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Mark a promotion's files as yanked, so that pip takes them only if pinned, and hold its
    channel. Nothing is deleted."""
    promotion = _yank(receipt, repository, actor, reason, on=True)
    typer.echo(f"{promotion.id} is yanked, and channel {promotion.channel} is on hold.")


def unyank(
    receipt: ReceiptArgument,
    reason: ReasonOption = "Restored by hand.",
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Undo a yank. The channel stays on hold until `wheelgate resume`."""
    promotion = _yank(receipt, repository, actor, reason, on=False)
    typer.echo(f"{promotion.id} is no longer yanked. A hold on {promotion.channel} stays.")
