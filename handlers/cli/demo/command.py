"""wheelgate demo"""

import asyncio
import logging
import os
import tempfile
from collections.abc import Awaitable, Callable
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

Story = Callable[[Rig, Say], Awaitable[dict[str, Any]]]


def demo(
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
    story: Story = _story
    if history:
        policy = read_text(policy_file) if policy_file else example("therock.toml")
        story = partial(_history, history, policy, channel)
    with tempfile.TemporaryDirectory(prefix="wheelgate-demo-") as root, suppress(KeyboardInterrupt):
        clock = Clock(0 if history else None)
        asyncio.run(_play(Path(root).resolve(), clock, story, once=once, as_json=as_json))


async def _play(root: Path, clock: Clock, story: Story, *, once: bool, as_json: bool) -> None:
    say: Say = partial(typer.echo, err=as_json)
    async with open_rig(root, clock, record=False) as rig:
        rig.environ["PORT"] = os.environ.get("PORT", "0")
        result = await story(rig, say)
        promoted, cells = len(result["promoted"]), count(result["cells"], "cell")
        say(f"\n{promoted} of {cells} {'was' if promoted == 1 else 'were'} promoted.")
        if as_json:
            options.print_json(result)
        if once:
            say("Without --once, the demo stays and serves its dashboard.")
        else:
            say(f"The dashboard, until you press Ctrl-C: {rig.server.url}/")
            await asyncio.Event().wait()


async def _story(rig: Rig, say: Say) -> dict[str, Any]:
    rig.push_policy(rig.localise(Path(__file__).with_name("policy.toml").read_text("utf-8")))
    await rig.start()
    cells = await release_story(rig, say)
    say("\n6. A pull request.")
    await pull_story(rig, lambda line: say(f"   {line}"))
    receipts = records.receipts(rig.policy.channels[CHANNEL].destination)
    promoted = [Cell.of(cell).fields for each in receipts for cell in each.cells]
    return {"cells": cells, "promoted": promoted}


async def _history(path: Path, policy: str, channel: str, rig: Rig, say: Say) -> dict[str, Any]:
    played = await history_story(rig, say, read_text(path, MAX_CSV), str(path), policy, channel)
    return {"cells": played.cells, "promoted": played.promoted, "known_good": played.known_good}
