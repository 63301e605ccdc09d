"""Makes the pictures beside this file from recorded runs. It needs Chromium and an emoji font.

From the repository's root: python -m docs.images.make HISTORY.csv
"""

import asyncio
import logging
import sys
import tempfile
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt

from bot.examples import example
from bot.files import read_text
from bot.history.recorded import MAX_CSV
from bot.logs import configure_logs
from bot.sandbox.clock import Clock
from handlers.cli.demo.history import history_story
from handlers.cli.demo.rig import open_rig
from tests.support.browser import chromium, photograph
from tests.support.policies import adding
from tests.support.world import World

HERE = Path(__file__).parent
STYLE = """
body { margin: 24px 28px; font: 14px/1.5 system-ui, sans-serif; color: #1b232c }
h1 { margin: 0; font-size: 14px; font-weight: 400; color: #56616d }
h2 { margin: 0 0 12px; padding-bottom: 10px; border-bottom: 1px solid #dde1e6 }
a { color: #0f6174 }
code { padding: 1px 4px; border-radius: 4px; background: #f4f5f7; font-size: 12px }
table { border-collapse: collapse }
th, td { padding: 5px 20px 5px 0; border-bottom: 1px solid #dde1e6; text-align: left }
"""


def shoot(url, name, width):
    with chromium() as browser:
        photograph(browser, url, HERE / name, width=width)


async def dashboard(root, history):
    async with open_rig(root, Clock(0), record=False) as rig:
        text = read_text(history, MAX_CSV)
        await history_story(rig, print, text, history.name, example("therock.toml"), "fanout")
        await asyncio.to_thread(shoot, rig.server.url, "dashboard.png", 1280)


async def check(root):
    """A run of two cells, of which one ships."""
    async with open_rig(root) as rig:
        world = await World(rig).start(adding("channels.fanout", 'scope = "cell"'))
        run = await world.fan_out()
        run.cells[1].play(failing=["gfx1151"])
        await run.finish()
        page = root / "check.html"
        page.write_text(
            f"<!doctype html><meta charset=utf-8><style>{STYLE}</style>"
            f"<h1>{escape(run.check.name)}</h1><h2>{escape(run.check.output['title'])}</h2>"
            + MarkdownIt().enable("table").render(run.summary),
            "utf-8",
        )
        await asyncio.to_thread(shoot, page.as_uri(), "check.png", 900)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    configure_logs(logging.WARNING)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        asyncio.run(check(Path(first)))
        asyncio.run(dashboard(Path(second), Path(sys.argv[1])))
