"""Handling a renamed channel: its releases belong to the channel that now uses its store."""

from collections.abc import Collection

from bot.builds import policies
from bot.builds.recovery.restore import store_policy_at
from bot.db.database import Database
from bot.policy.model import Policy
from bot.releases.model import OPEN, ChannelStore, channels_of
from bot.releases.onward.rules import onward_id
from bot.work.context import Context


async def present_channel(
    db: Database, policy: Policy, store: str, channel: str, sha256: str
) -> str | None:
    """Return today's name for `channel`, which is its name in the policy with hash `sha256`.

    Returns None if the channel is gone or its new name is ambiguous. A name that the older policy
    had too is never taken for the new name.
    """
    names = channels_of(policy, store)
    if channel in names:
        return channel
    if await db.notes.get(policies.TEXTS, sha256):
        then = await policies.stored(db, sha256)
        names = [name for name in names if name not in then.channels]
    elif channel in policy.channels:
        return None
    return names[0] if len(names) == 1 else None


async def is_surely_renamed(context: Context, place: ChannelStore, promotion_id: str) -> bool:
    """Whether a release made under another channel name belongs to `place.channel`.

    It does if the policy of that time had no channel named `place.channel`. Otherwise a channel
    that moved into a dropped channel's store would look renamed. If the database has lost that
    policy, it is read from the release's commit, provided that its hash matches.
    """
    db, promotion = context.db, await context.db.promotions.get(promotion_id)
    if not (receipt := promotion.receipt):
        return False
    sha256 = receipt.current_policy_sha256
    known = await db.notes.get(policies.TEXTS, sha256) or await store_policy_at(
        context, place.repository, receipt.head_sha, sha256
    )
    return bool(known) and place.channel not in (await policies.stored(db, sha256)).channels


async def rename_waiting(context: Context, repository: str, store: str, channel: str) -> None:
    """Move a renamed channel's unfinished promotions to the channel's new name."""
    db, current = context.db, await policies.in_force(context, repository)
    if current is None or channel in channels_of(current.policy, store):
        return
    where = {"repository": repository, "store": store, "channel": channel}
    for promotion in await db.promotions.find(**where, state=(*OPEN, "unapproved")):
        sha256 = (await db.builds.get(promotion.build_id)).policy_sha256
        if present := await present_channel(db, current.policy, store, channel, sha256):
            await db.promotions.set(promotion.id, channel=present)


async def onward_ids(
    db: Database, repository: str, channel: str, sources: Collection[str]
) -> dict[str, str]:
    """Map upstream receipt ids to the ids of their promotions in an onward channel.

    An existing promotion keeps its id, which may end in a former name of the channel.
    """
    rows = await db.promotions.columns("id", repository=repository, channel=channel)
    known = {row.id[:at]: row.id for row in rows for at, c in enumerate(row.id) if c == "-"}
    return {source: known.get(source) or onward_id(source, channel) for source in sources}
