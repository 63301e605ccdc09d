"""The `wheelgate demo` command, which runs a sample release against a local fake GitHub."""

import asyncio
import logging
import os
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from bot.examples import example
from bot.files import read_text
from bot.history.recorded import MAX_CSV
from bot.index import records
from bot.logs import configure_logs
from bot.policy.cell import Cell
from bot.sandbox.clock import Clock
from bot.words import count
from handlers.cli import options
from handlers.cli.demo.history import history_story
from handlers.cli.demo.pull_story import pull_story
from handlers.cli.demo.release_story import CHANNEL, release_story
from handlers.cli.demo.rig import Rig, Say, open_rig


async def demo(
    history: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Play recorded runs in place of the story.")
    ] = None,
    policy_file: Annotated[
        Path | None,
        typer.Option("--policy", metavar="FILE", help="For --history. Default: TheRock's."),
    ] = None,
    channel: Annotated[str, typer.Option(help="For --history: the observing channel.")] = "fanout",
    once: Annotated[bool, typer.Option("--once", help="Exit when the story ends.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Play a release from end to end: the real server, a local GitHub, a directory store and real
    pip. It needs no account and no network. The dashboard listens on 127.0.0.1, at PORT if set."""
    configure_logs(logging.ERROR)
    say: Say = partial(typer.echo, err=as_json)
    with tempfile.TemporaryDirectory(prefix="wheelgate-demo-") as root:
        clock = Clock(0 if history else None)
        async with open_rig(Path(root).resolve(), clock, record=False) as rig:
            rig.environ["PORT"] = os.environ.get("PORT", "0")
            if history:
                policy = read_text(policy_file) if policy_file else example("therock.toml")
                rows = read_text(history, MAX_CSV)
                result = await history_story(rig, say, rows, str(history), policy, channel)
            else:
                result = await _story(rig, say)
            promoted, cells = len(result["promoted"]), count(result["cells"], "cell")
            say(f"\n{promoted} of {cells} {'was' if promoted == 1 else 'were'} promoted.")
            if as_json:
                options.print_json(result)
            if once:
                say("Without --once, the demo stays and serves its dashboard.")
                return
            say(f"The dashboard, until you press Ctrl-C: {rig.server.url}/")
            with suppress(asyncio.CancelledError):  # Ctrl-C is the normal way out.
                await asyncio.Event().wait()


async def _story(rig: Rig, say: Say) -> dict[str, Any]:
    rig.push_policy(rig.localise(Path(__file__).with_name("policy.toml").read_text("utf-8")))
    await rig.start()
    cells = await release_story(rig, say)
    say("\n6. A pull request.")
    await pull_story(rig, lambda line: say(f"   {line}"))
    receipts = records.receipts(rig.policy.channels[CHANNEL].destination)
    promoted = [Cell.of(cell).fields for receipt in receipts for cell in receipt.cells]
    return {"cells": cells, "promoted": promoted}
