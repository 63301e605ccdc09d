"""A release belongs to its store. After a rename it passes to the channel that took that store."""

from collections.abc import Collection

from bot.builds import policies
from bot.db.database import Database
from bot.policy.model import Policy
from bot.releases.model import OPEN, channels_of
from bot.releases.onward.rules import onward_id
from bot.work.context import Context


async def present_channel(
    db: Database, policy: Policy, store: str, channel: str, sha256: str
) -> str | None:
    """Today's name for a channel of the policy `sha256`. None if it is gone, or that is unclear.

    A name that this policy had too is another channel's, whatever store it had then.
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


async def rename_waiting(context: Context, repository: str, store: str, channel: str) -> None:
    """Give a channel's open promotions its present name."""
    db, current = context.db, await policies.in_force(context, repository)
    if current is None or channel in channels_of(current.policy, store):
        return
    where = {"repository": repository, "store": store, "channel": channel}
    for each in await db.promotions.find(**where, state=(*OPEN, "unapproved")):
        sha256 = (await db.builds.get(each.build_id)).policy_sha256
        if present := await present_channel(db, current.policy, store, channel, sha256):
            await db.promotions.set(each.id, channel=present)


async def onward_ids(
    db: Database, repository: str, channel: str, sources: Collection[str]
) -> dict[str, str]:
    """By its source, each onward promotion's id. One that exists may end in a former name."""
    rows = await db.promotions.columns("id", repository=repository, channel=channel)
    known = {row.id[:at]: row.id for row in rows for at, c in enumerate(row.id) if c == "-"}
    return {each: known.get(each) or onward_id(each, channel) for each in sources}
