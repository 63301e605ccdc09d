"""What happened to the server of 2de6d4b, up to the moment when it stopped.

Unlike the tests, this may use anything inside that commit, since it runs on no other.
"""

import pytest
from gidgethub.sansio import Event

from bot.settings import Settings
from bot.work.context import open_context
from bot.work.engine import Engine
from handlers.events.routing import route
from tests.released.saved import SECOND
from tests.released.saved_store import STORE
from tests.support.onward import suite_story
from tests.support.pulls import open_issue
from tests.support.receivers import receiving
from tests.support.recovery import Outage

HOUR = 3600


class Story:
    def __init__(self, world):
        self.world = world
        self.runs, self.issues = {}, {}
        """Ids and numbers, by the names that the tests know them by."""

    async def play(self):
        world = self.world
        world.configure(store=STORE)
        world.repo.add_collaborator("boss", "maintain")
        world.push_policy(SECOND.read_text("policy.toml"))
        async with receiving() as receivers:
            receivers.add_to(world)
            await world.rig.start()
            self.thread = open_issue(world, "boss")
            self.issues["commands"] = self.thread.issue.number
            await self.weekly()
            await self.preview()
            await self.nightly_and_stable()
            with pytest.MonkeyPatch.context() as patch:
                # The store goes down with the link gone and the files still there.
                Outage(patch, "weekly").after("torch/index.html")
                await world.skip(HOUR)
                receivers.answers["hook"] = (503, {})
                await self.leave_work_open()
                await world.rig.stop()
        await self.store_deliveries_and_die()

    async def new_run(self, name, ref):
        await self.world.skip(60)
        run = await self.world.new_ref(ref)
        self.runs[name] = run.run.id
        return run

    async def say(self, command):
        await self.world.skip(60)
        reply = await self.thread.say(f"/wheelgate {command}", "boss")
        assert "**Refused.**" not in reply, reply

    async def weekly(self):
        """One release is removed. The next daily pass, an hour from the end, finds another due."""
        await (await self.new_run("removed", "weekly")).finish()
        await (await self.new_run("half removed", "weekly")).finish()
        await self.world.skip(25 * HOUR)
        await (await self.new_run("kept", "weekly")).finish()
        await self.world.skip(23 * HOUR)

    async def preview(self):
        await self.say("hold preview A first look")
        await self.say("resume preview It looks fine")
        await self.say("hold preview The driver is being updated")
        await (await self.new_run("discarded", "preview/2.21")).finish()
        await self.say(f"discard {self.runs['discarded']} Built from the wrong commit")
        await (await self.new_run("held", "preview/2.20")).finish()

    async def nightly_and_stable(self):
        await (await self.new_run("taken", "release/2.10")).finish()
        suite = await self.go_on("taken")
        await suite.finish()
        await (await self.new_run("known good", "release/2.11")).finish(failing=["gfx950"])

    async def go_on(self, name):
        """Promote a nightly release to stable, and return the run that tests it."""
        [receipt] = [each for each in self.world.receipts() if each.run_id == self.runs[name]]
        await self.say(f"promote {receipt.id} to=stable reason=Asked for by QA")
        suite = await suite_story(self.world)
        self.runs[f"suite of {name}"] = suite.run.id
        return suite

    async def leave_work_open(self):
        await (await self.new_run("unannounced", "release/2.12")).finish()
        suite = await self.go_on("unannounced")
        suite.cell.test("gfx94X", leg=suite.cell.terms.legs("gfx94X", suite.cell.cell)[0])

        waiting = await self.new_run("waiting", "release/2.9")
        waiting.cell.requires = ["rocm==7.1"]
        await waiting.finish()

        # Only its check's copy says that it was asked for with one family.
        await self.say("build nightly ref=release/2.10 family=gfx94X")
        self.runs["narrowed"] = self.world.repo.runs[-1].id

        self.ending = await self.new_run("ending", "release/2.13")

    async def store_deliveries_and_die(self):
        """Do what a server does before it answers 202. These turns are left ENQUEUED."""
        world = self.world
        log, before = world.github.webhooks.log, len(world.github.webhooks.log)
        self.ending.cell.play()
        self.ending.run.finish()
        async with open_context(Settings(world.environ), world.clock) as context:
            engine = context.db.work.queue = Engine(context, {})
            engine.notify = lambda: None
            for each in log[before:]:
                event = Event(each.payload, event=each.event, delivery_id=each.guid)
                if wake := await route(event, context.config, context.app.id):
                    await context.wake(wake)
