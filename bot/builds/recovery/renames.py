"""Recognising a repository's former names, from before a rename or a transfer."""

import re

from bot.errors import Unavailable
from bot.github.errors import GitHubRefused
from bot.work.context import Context

_NAME = re.compile(r"\w[\w.-]{0,99}/(?!\.+$)[\w.-]{1,100}", re.ASCII)
"""The repository names that are safe to put into a URL's path."""


async def is_own(context: Context, repository: str, name: str) -> bool:
    """Tell if `name`, from a receipt, hold or manifest, is this repository's name or a former one.

    GitHub is asked about a name that is not known yet. Raises Unavailable if it cannot say.
    """
    name, names = name.lower(), context.names
    if name == repository or name in await names.former(repository):
        return True
    if not _NAME.fullmatch(name):
        return False
    try:
        own, other = await names.require(repository), await names.known(name)
        if name in own.former_names:
            return True
        if other and other.id != own.id and context.config.served(name):
            return False
        if not await names.leads_to(name, repository, own.id):
            return False
    except GitHubRefused as error:
        raise Unavailable(f"Cannot tell if {name} is now {repository}. {error}") from error
    await names.carry_over(repository, own.id, [name])
    return True
