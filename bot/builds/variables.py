"""Resolving a channel's variables, including those set to a package's newest version."""

from collections.abc import Collection

from packaging.utils import canonicalize_name

from bot.errors import Unavailable
from bot.files import MIB
from bot.index.fetch import fetch
from bot.policy.model import Channel, Newest, Policy
from bot.wheels.pages import parse_page
from bot.work.context import Context

MAX_PAGE = 32 * MIB


def watched(policy: Policy, channel: Channel) -> set[str]:
    """Return the variables for which a new version starts a build of the channel."""
    declared = policy.variables_of(channel) if "variable" in channel.on else {}
    return {name for name, value in declared.items() if isinstance(value, Newest)}


async def resolve(
    context: Context, policy: Policy, channel: Channel, names: Collection[str]
) -> dict[str, str]:
    """Return the values of the named variables. A `newest` one is looked up in its index."""
    return {
        name: value if isinstance(value, str) else await context.blocking(_newest, value)
        for name, value in policy.variables_of(channel).items()
        if name in names
    }


def _newest(variable: Newest) -> str:
    url = f"{variable.index}{canonicalize_name(variable.newest)}/"
    page = fetch(url, MAX_PAGE, seconds=30)
    if page.status != 200:
        raise Unavailable(f"{url} answered {page.status}. Check the variable's index.")
    if page.too_large:
        raise Unavailable(f"{url} is larger than the limit of {MAX_PAGE // MIB} MiB.")
    links = parse_page(page.data.decode(errors="replace"))
    versions = [version for link in links if link.yanked is None and (version := link.version)]
    if not versions:
        raise Unavailable(f"{url} lists no version of {variable.newest}.")
    return str(max(versions))
