"""The server's own pass of retention over a site's store, with no other work going on."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from bot.builds import policies
from bot.index.records import receipts
from bot.releases.model import ChannelStore, Released
from bot.releases.reconcile.pages import on_released, reconcile_pages
from bot.retention import flow
from bot.sandbox.clock import Clock
from bot.settings import Settings
from bot.work.context import open_context
from handlers.cli.demo.rig import REPOSITORY, open_rig
from tests.support.releases import NOW
from tests.support.writes import watching_writes

POLICY = """
version = 1
families.gfx110X.runners = {{ linux = "gpu" }}

[workflows.linux]
file = "build.yml"
platform = "linux"
build_job = "Build {{family}}"
test_job = "Test {{family}}"

[channels.nightly]
observe = ["push"]
workflows = ["linux"]
python = ["3.12"]
refs = ["main"]
staging = "{site.staging}"
release = "{where.store}"
release_url = "{url}"
layout = "{where.layout}"
pages = {pages}
release_days = 30
"""


class PassFailed(Exception):
    """It has the error of the pass's report."""


@asynccontextmanager
async def open_retention(root):
    """Gives `expire(site, day)`, which takes a whole pass just before that day, and returns
    its report. `after_write` is called with the key of each write, and may raise.

    `expire.sweep(site)` tells the same server of the store's releases, and sweeps the pages once.
    """
    root.mkdir()
    clock = Clock(NOW.timestamp())
    contexts, told = [], set()
    async with open_rig(root, clock, record=False) as rig, AsyncExitStack() as opened:

        async def serve(site):
            where = site.destination
            if not contexts:
                config = f'[repositories."{REPOSITORY}"]\nstores = {[site.staging, where.home]}'
                Path(rig.environ["WHEELGATE_CONFIG"]).write_text(config)
                context = open_context(Settings(rig.environ), clock)
                contexts.append(await opened.enter_async_context(context))
            url = where.url or f"{rig.index_url}{where.store.removeprefix(where.home[:-1])}"
            pages = str(where.pages).lower()
            rig.push_policy(POLICY.format(site=site, where=where, url=url, pages=pages))
            await policies.required(contexts[0], REPOSITORY)
            return contexts[0]

        async def sweep(site):
            context, where = await serve(site), rig.policy.channels["nightly"].destination
            for receipt in (each for each in receipts(where) if each.id not in told):
                told.add(receipt.id)
                event = Released(None, None, receipt, where)
                await context.db.work.commit(partial(on_released, context, event=event))
            await reconcile_pages(context, ChannelStore(REPOSITORY, "nightly", where))

        async def expire(site, day, after_write=None):
            clock.advance((NOW + timedelta(days=day, hours=-1)).timestamp() - clock())
            await serve(site)
            with watching_writes(after_write):
                return await _whole_pass(contexts[0], rig.policy.channels["nightly"].release)

        expire.sweep = sweep
        yield expire


async def _whole_pass(context, store):
    note = flow.PASSES, store, f"{REPOSITORY} nightly"
    if state := await context.db.notes.get(*note):
        await context.db.notes.put(*note, state.replace(next_at=context.now()))
    while True:
        await flow.advance(context, store, REPOSITORY, "nightly")
        state = await context.db.notes.get(*note)
        if state.report.error:
            raise PassFailed(state.report.error)
        if state.next_at:
            return state.report
