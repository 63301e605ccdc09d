"""Starting a channel's matrix when one of its refs moves."""

from collections.abc import Sequence

import structlog

from bot.db.work import Message, Wake
from bot.errors import BadInput
from bot.flows import keys, policies
from bot.flows.context import Context
from bot.flows.start import Occasion, plan_builds, queue_builds
from bot.policy.plan import Request
from bot.policy.refs import source_of, version_order

log = structlog.get_logger()


async def source_moved(context: Context, source: str, messages: Sequence[Message]) -> None:
    """Tell each channel that takes a ref from the repository that was pushed to."""
    refs = {message["ref"] for message in messages}
    wakes = []
    for repository in context.config.repositories:
        current = await policies.in_force(context, repository)
        if current and repository == source and current.standing.default_branch in refs:
            wakes.append(Wake(keys.repository(repository)))
        for name, channel in current.policy.channels.items() if current else ():
            for ref in refs if "ref" in channel.on else ():
                found = source_of(current.policy, channel, ref) if current else None
                if found and found.repository.lower() == source:
                    wakes.append(Wake(keys.channel(repository, name), {"ref": ref}))
    await context.wake(*wakes)


async def start_channel(context: Context, subject: str, messages: Sequence[Message]) -> None:
    repository, _, name = subject.partition(":")
    current = await policies.in_force(context, repository, afresh=True)
    if current is None or name not in current.policy.channels:
        return
    for ref in sorted({message["ref"] for message in messages}, key=version_order):
        try:
            request = Request(refs=[ref])
            builds = await plan_builds(context, repository, current, name, request, Occasion("ref"))
        except BadInput as error:
            log.warning("ref not built", ref=ref, error=str(error))
        else:
            await queue_builds(context, repository, builds)
