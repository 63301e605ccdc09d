"""wheelgate parked"""

import asyncio
from dataclasses import asdict
from typing import Annotated

import typer

from bot.errors import BadInput, suggest
from bot.markdown import plain
from bot.notify import outbox
from bot.work.context import open_database
from bot.work.queue import FailingWork, Wake
from handlers.cli import options
from handlers.cli.server_env import server_settings


def parked(
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY]...", help="Only these. Default: all.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Have the server try again now.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the work that keeps failing, with its last error. It needs only DATABASE_URL."""
    found = asyncio.run(_parked(keys or [], retry=retry))
    if as_json:
        options.print_json({"parked": [asdict(each) for each in found], "retried": retry})
        return
    for each in found:
        typer.echo(f"{each.key}\n  {each.failures} failures. {plain(each.error, 1000)}")
    if not found:
        typer.echo("Nothing is parked.")
    elif retry:
        typer.echo("The server will try again now. What succeeds leaves this list.")


async def _parked(keys: list[str], *, retry: bool) -> list[FailingWork]:
    async with open_database(server_settings()) as db:
        found = {each.key: each for each in await db.work.failing()}
        for key in keys:
            if key not in found:
                raise BadInput(
                    f"{key!r} is not parked. {suggest(key, found) if found else 'Nothing is.'}"
                )
        chosen = [each for each in found.values() if not keys or each.key in keys]
        if retry:
            await outbox.enable(db.notes, {each.key for each in chosen})
            await db.work.wake(*(Wake(each.key) for each in chosen))
        return chosen
