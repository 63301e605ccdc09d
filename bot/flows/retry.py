from collections.abc import Sequence

from bot.db.work import Message
from bot.flows.context import Context


async def retry(context: Context, subject: str, messages: Sequence[Message]) -> float | None:
    return None
