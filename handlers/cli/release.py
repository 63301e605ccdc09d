"""The commands that stop or restore releases: hold, resume, discard, yank and unyank."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from bot.builds import policies
from bot.errors import BadInput, WheelgateError
from bot.known_good import indexes
from bot.known_good.discard import discard as discard_run
from bot.known_good.site import Site, sites_of
from bot.markdown import plain
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.releases import holds, yanks
from bot.releases.model import Decision
from bot.work.context import Context
from handlers.cli import options
from handlers.cli.records import destinations
from handlers.cli.remote import parse_run_url
from handlers.cli.server_env import Actor, actor_name, server_context

MAX_REASON = 500

ReasonOption = Annotated[str, typer.Option(help="Why. It is recorded.")]
PrivateReason = Annotated[
    str,
    typer.Option(
        help="Why. It is shown only with the dashboard's token, and in a hold's announcement."
    ),
]
PublicReason = Annotated[str, typer.Option(help="Why. It is public, as is the actor.")]
RunArgument = Annotated[str, typer.Argument(help="A run's id or URL.")]
ReceiptArgument = Annotated[
    str, typer.Argument(help="A run, RUN-CHANNEL or a receipt's id. Several, with commas.")
]
StorePolicy = Annotated[
    Path | None,
    typer.Option("--policy", metavar="FILE", help="Use its stores alone, with no database."),
]


def decision_of(actor: str | None, reason: str, at: datetime) -> Decision:
    if not reason.strip() or len(reason) > MAX_REASON:
        raise BadInput(f"--reason must say why, in at most {MAX_REASON} characters.")
    return Decision(actor=actor_name(actor), reason=plain(reason), at=at)


def named_run(run: str, repository: str | None) -> tuple[str | None, int]:
    is_id = run.isascii() and run.isdigit() and len(run) < 19
    return (repository, int(run)) if is_id else parse_run_url(run)


def _say(*lines: str) -> None:
    typer.echo("\n".join(plain(line, 2000) for line in lines))


async def _stored_policy(context: Context, repository: str) -> Policy:
    """Return the stored policy without calling GitHub, so that `hold` works during an outage."""
    return (await policies.required(context, repository, afresh=False)).policy


def _refresh_known_good(sites: Iterable[Site]) -> list[str]:
    """Remove yanked builds from the known-good indexes, and return a warning for each failure.

    The command does this itself because no server may be running.
    """
    warnings = []
    for site in sites:
        try:
            indexes.refresh(site)
        except WheelgateError as error:
            warnings.append(
                f"The known-good indexes of {site.name} may still offer it, until the server or "
                f"wheelgate audit --rebuild writes them. {error}"
            )
    return warnings


async def hold(
    channel: str,
    reason: PrivateReason,
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Stop a channel's promotions. Builds continue, and those that pass wait for `resume`."""
    async with server_context(repository) as (context, served):
        pick("channel", channel, (await _stored_policy(context, served)).channels)
        held = await holds.hold(context, served, channel, decision_of(actor, reason, context.now()))
    first = held.earlier
    state = f"already on hold, by {first.actor}: {first.reason}" if first else "now on hold."
    _say(f"Channel {channel} is {state}", *held.warnings)


async def resume(
    channel: str,
    reason: ReasonOption = "Resumed by hand.",
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Let a channel that is on hold promote again. Waiting promotions are judged again first."""
    async with server_context(repository) as (context, served):
        pick("channel", channel, (await _stored_policy(context, served)).channels)
        decision = decision_of(actor, reason, context.now())
        was_held = await holds.resume(context, served, channel, decision)
    _say(f"Channel {channel} {'is resumed' if was_held else 'was not on hold'}.")


async def discard(
    run: RunArgument,
    reason: PrivateReason,
    repository: options.RepositoryName = None,
    actor: Actor = None,
) -> None:
    """Cancel a run's waiting promotions, keep its releases out of onward channels, and remove it
    from the known-good indexes.

    This cannot be undone.
    """
    name, run_id = named_run(run, repository)
    async with server_context(name) as (context, served):
        done = await discard_run(context, served, run_id, decision_of(actor, reason, context.now()))
    ended = [promotion.id for promotion in done.promotions] or [f"Run {run_id}"]
    _say(*(f"{subject} is discarded." for subject in ended), *done.warnings)


async def _set_yanked(
    receipt: str, name: str | None, actor: str | None, reason: str, file: Path | None, *, on: bool
) -> yanks.YankResult:
    if file:
        policy, decision = options.read_policy(file), decision_of(actor, reason, datetime.now(UTC))
        stores = destinations(policy)
        done = yanks.yank_in_store(stores, receipt, decision, yanked=on, policy=policy)
        if not on:
            return done
        notes = done.notes + yanks.hold_for_fetch(policy, done)
        return replace(done, notes=notes + _refresh_known_good(sites_of(policy)))
    async with server_context(name) as (context, served):
        decision = decision_of(actor, reason, context.now())
        done = await yanks.set_yanked(context, served, receipt, decision, yanked=on)
        sites = sites_of(await _stored_policy(context, served)) if on else ()
        writable = [site for site in sites if context.may_write(served, site.destination.store)]
        warnings = await context.blocking(_refresh_known_good, writable)
        return replace(done, notes=done.notes + warnings)


async def yank(
    receipt: ReceiptArgument,
    reason: PublicReason,
    repository: options.RepositoryName = None,
    actor: Actor = None,
    policy_file: StorePolicy = None,
) -> None:
    """Mark the files of a run or a receipt as yanked, so that pip takes them only if pinned, and
    hold the channel. Nothing is deleted. The reason is public: pip shows it."""
    done = await _set_yanked(receipt, repository, actor, reason, policy_file, on=True)
    for yanked in done.receipts:
        _say(f"{yanked.id} is {done.outcome}, and channel {yanked.channel} is on hold.")
    _say("The reason is public: pip shows it to users.", *done.notes)


async def unyank(
    receipt: ReceiptArgument,
    reason: PublicReason = "Restored by hand.",
    repository: options.RepositoryName = None,
    actor: Actor = None,
    policy_file: StorePolicy = None,
) -> None:
    """Undo a yank. The channel stays on hold until `wheelgate resume`."""
    done = await _set_yanked(receipt, repository, actor, reason, policy_file, on=False)
    lines = (f"{r.id} is no longer yanked. Any hold on {r.channel} stays." for r in done.receipts)
    _say(*lines, *done.notes)
