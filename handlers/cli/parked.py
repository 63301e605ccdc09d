"""The `wheelgate parked` command, which lists or retries queued work that keeps failing."""

from dataclasses import asdict
from typing import Annotated

import typer

from bot.errors import BadInput, suggest
from bot.markdown import plain
from bot.notify import outbox
from bot.work.context import open_database
from bot.work.queue import Wake
from handlers.cli import options
from handlers.cli.server_env import server_settings


async def parked(
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY]...", help="Only these. Default: all.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Have the server try again now.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the work that keeps failing, with its last error. It needs only DATABASE_URL."""
    async with open_database(server_settings()) as db:
        failing = {work.key: work for work in await db.work.failing()}
        for key in keys or ():
            if key not in failing:
                hint = suggest(key, failing) if failing else "Nothing is."
                raise BadInput(f"{key!r} is not parked. {hint}")
        found = [work for work in failing.values() if not keys or work.key in keys]
        if retry:
            await outbox.enable(db.notes, {work.key for work in found})
            await db.work.wake(*(Wake(work.key) for work in found))
    if as_json:
        options.print_json({"parked": [asdict(work) for work in found], "retried": retry})
        return
    for work in found:
        typer.echo(f"{work.key}\n  {work.failures} failures. {plain(work.error, 1000)}")
    if not found:
        typer.echo("Nothing is parked.")
    elif retry:
        typer.echo("The server will try again now. What succeeds leaves this list.")
