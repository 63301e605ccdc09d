"""The values of a channel's variables."""

from collections.abc import Collection

import aiohttp
from packaging.utils import canonicalize_name

from bot.errors import Unavailable
from bot.files import MIB
from bot.policy.model import Channel, Newest, Policy
from bot.wheels.pages import parse_page
from bot.work.context import Context

MAX_PAGE = 32 * MIB


def watched(policy: Policy, channel: Channel) -> set[str]:
    """The variables whose new version starts the channel."""
    declared = policy.variables_of(channel) if "variable" in channel.on else {}
    return {name for name, value in declared.items() if isinstance(value, Newest)}


async def resolve(
    context: Context, policy: Policy, channel: Channel, names: Collection[str]
) -> dict[str, str]:
    """Those of `names` that are variables. A `newest` one is looked up now."""
    return {
        name: value if isinstance(value, str) else await _newest(context, value)
        for name, value in policy.variables_of(channel).items()
        if name in names
    }


async def _newest(context: Context, variable: Newest) -> str:
    url = f"{variable.index}{canonicalize_name(variable.newest)}/"
    page = bytearray()
    try:
        timeout = aiohttp.ClientTimeout(total=30)
        async with context.http.get(
            url, headers={"accept": "text/html"}, timeout=timeout
        ) as answer:
            if answer.status != 200:
                raise Unavailable(f"{url} answered {answer.status}. Check the variable's index.")
            async for chunk in answer.content.iter_any():
                page += chunk
                if len(page) > MAX_PAGE:
                    raise Unavailable(f"{url} is larger than the limit of {MAX_PAGE // MIB} MiB.")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"Cannot read {url}: {error!r}") from error
    links = await context.blocking(parse_page, page.decode(errors="replace"))
    versions = [version for link in links if link.yanked is None and (version := link.version)]
    if not versions:
        raise Unavailable(f"{url} lists no version of {variable.newest}.")
    return str(max(versions))
