"""Following a channel's rename. Its releases pass to the channel that took its store."""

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
    """Today's name for a channel of the policy `sha256`. None if it is gone, or that is unclear.

    A name that the old policy had too is another channel, whatever its store was then.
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
    """True if the policy of a release under another name shows that `place.channel` came later.

    A channel that moved into a dropped channel's store looks renamed until that policy is read.
    A lost database gets it back from the release's commit, unless it had changed since.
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
    """Give a channel's open promotions its present name."""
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
    """Map each source release to its onward promotion's id, which may end in a former name."""
    rows = await db.promotions.columns("id", repository=repository, channel=channel)
    known = {row.id[:at]: row.id for row in rows for at, c in enumerate(row.id) if c == "-"}
    return {each: known.get(each) or onward_id(each, channel) for each in sources}
