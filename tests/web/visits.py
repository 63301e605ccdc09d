"""What a visitor of the dashboard does."""

import asyncio
import html
import json
import re
import shlex
import sys

import aiohttp
from yarl import URL

from bot.builds import policies
from bot.sandbox.clients import installed_versions, isolated_environment
from bot.sandbox.wheels import PLATFORM_TAGS
from tests.support.recorded import builds_of, cell

HOME = "/r/acme/wheels"
TOKEN = "open-sesame"


async def get(world, path, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = URL(world.server.url + path, encoded=True)
    async with aiohttp.request("GET", url, headers=headers) as response:
        return response.status, await response.text()


def pip_commands(page):
    return [html.unescape(each) for each in re.findall(">(pip install [^<]*)</", page)]


async def resolve(world, command, platform="linux", python="3.12"):
    """The versions that a page's command gives, where the user's default index is empty."""
    _, _, *arguments = shlex.split(command)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--dry-run"),
        *("--report=-", "--disable-pip-version-check", "--no-cache-dir", "--ignore-installed"),
        *(f"--platform={PLATFORM_TAGS[platform]}", f"--python-version={python}"),
        *("--only-binary=:all:", f"--target={world.root / 'target'}"),
        *(f"--index-url={world.index_url}empty/", *arguments),
        env=isolated_environment(),
        stdout=asyncio.subprocess.PIPE,
    )
    report, _ = await process.communicate()
    assert process.returncode == 0, command
    return installed_versions(json.loads(report))


async def load_nights(world):
    """Twenty nights of two cells, of which one passes every third night."""
    rows = "".join(
        cell(f"2026-08-{day:02}", day, gfx1151="failure" if day % 3 else "success")
        + cell(f"2026-08-{day:02}", day, "3.12", gfx1151="failure")
        for day in range(1, 21)
    )
    sha256 = (await world.db.notes.get(policies.REPOSITORIES, "acme/wheels")).policy_sha256
    await world.db.builds.add(*(each.replace(policy_sha256=sha256) for each in builds_of(rows)))
