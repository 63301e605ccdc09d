"""What happened to the server of 4b1bd8c, up to the moment when it was killed.

Unlike the tests, this may use anything inside that commit, since it runs on no other.
"""

from gidgethub.sansio import Event

from bot.flows.context import open_context
from bot.flows.engine import Engine
from bot.settings import Settings
from handlers.events.routing import route
from handlers.web.server import Server
from tests.released.saved import FIRST
from tests.released.saved_store import STORE
from tests.support.pulls import Thread, open_issue, open_pull
from tests.support.servers import ServerProcess, until
from tests.support.simulation import break_runner


class Story:
    def __init__(self, world):
        self.world = world
        self.runs, self.issues = {}, {}
        """Ids and numbers, by the names that the tests know them by."""

    async def play(self):
        world = self.world
        world.configure(store=STORE)
        world.repo.add_collaborator("dev", "write")
        world.repo.add_collaborator("boss", "maintain")
        world.push_policy(FIRST.read_text("policy.toml"))
        world.repo.add_workflow("full.yml", ["version"])
        await world.rig.start()
        self.issues["tracking"] = 1
        self.tracking = Thread(world, world.repo.issues[1])
        for part in (self.nightly, self.stable, self.preview, self.fan_out, self.pull_requests):
            await part()
        await self.nightly_again()
        await world.rig.stop()
        await self.kill_a_busy_server()
        await self.store_deliveries_and_die()
        self.while_it_is_down()

    async def new_run(self, name, ref):
        await self.world.skip(60)
        run = await self.world.new_ref(ref)
        self.runs[name] = run.run.id
        return run

    async def nightly(self):
        world = self.world
        flaked = await self.new_run("flaked", "release/2.10")
        flaked.cell.build()
        flaked.cell.test("gfx94X", "failure")
        proof = flaked.cell.evidence("gfx950", {"test_conv": "Mismatch of 0.3"})
        flaked.cell.test("gfx950", "failure", evidence=proof)
        await flaked.finish()
        await self.tracking.say(f"/wheelgate retry {flaked.run.id}")
        await flaked.finish()
        self.runs["follow-up"] = world.repo.runs[-1].id

        blocked = await self.new_run("blocked", "release/2.11")
        blocked.cell.build()
        break_runner(blocked.cell.job("gfx94X"), "lost")
        proof = blocked.cell.evidence("gfx950", {"test_matmul": "Expected 4, got 5"})
        blocked.cell.test("gfx950", "failure", evidence=proof)
        await blocked.finish()
        await blocked.finish()
        blocked.run.artifacts.clear()  # As GitHub may, once a run is re-run.

        await self.new_run("cancelled", "release/2.12")
        await world.skip(60)
        world.source.push("release/2.12")  # Its build waits for the first, and is dropped.
        await world.settle()
        await self.tracking.say("/wheelgate cancel ref=release/2.12")

    async def stable(self):
        yanked = await self.new_run("yanked", "v2.2")
        await yanked.finish()
        for command in (
            f"yank {yanked.run.id} Wrong results on gfx942",
            "resume stable It is yanked",
            "hold stable The driver is being updated",
        ):
            await self.world.skip(60)
            await self.tracking.say(f"/wheelgate {command}", "boss")
        await (await self.new_run("held", "v2.3")).finish()

    async def preview(self):
        await self.world.skip(60)
        self.world.source.push("preview/un$afe")
        waiting = await self.new_run("waiting", "preview/2.20")
        waiting.cell.requires = ["rocm==7.1"]
        await waiting.finish()

    async def fan_out(self):
        await self.world.skip(60)
        run = await self.world.fan_out(event="workflow_dispatch", actor="dev")
        self.runs["fan-out"] = run.run.id
        await run.finish()
        await self.tracking.say(f"/wheelgate promote {run.run.id} Asked for by QA", "boss")

    async def pull_requests(self):
        world = self.world
        await world.skip(60)
        half_tested = await open_pull(world)
        (await world.story(half_tested.runs[0])).cell.play(only=["gfx94X"])
        await world.skip(60)
        pushed = await open_pull(world, {"README.md": "Wheels.\n"})
        await world.skip(60)
        self.group = half_tested.issue.enqueue()
        await world.settle()
        self.issues |= {"half tested": half_tested.issue.number, "pushed": pushed.issue.number}
        self.runs |= {"old head": pushed.runs[0].id, "merge group": world.repo.runs[-1].id}

    async def nightly_again(self):
        await (await self.new_run("to retry", "release/2.13")).finish(failing=["gfx950"])
        self.ending = await self.new_run("ending", "release/2.14")
        self.ending.cell.build()
        await self.world.skip(600)

    async def kill_a_busy_server(self):
        """Three turns hang in a call to GitHub, and are left PENDING."""
        world, github = self.world, self.world.github
        settings = Settings(world.environ)
        async with open_context(settings, world.clock) as context:
            with ServerProcess(world) as server:
                await server.listening()
                github.webhook_url = f"{server.url}/webhook"
                hanging = []

                async def only_the_hanging_remain():
                    await github.delivered()
                    busy = await context.db.work.busy()
                    return all(fault.hits for fault in hanging) and len(busy) == len(hanging)

                async def settle(hang=None):
                    hanging.extend([hang] if hang else [])
                    for _ in range(3):
                        await until(only_the_hanging_remain, 20)

                await settle()

                # The command has chosen its run. Then a newer run of that cell starts.
                path = f"*/actions/runs/{self.runs['to retry']}"
                self.comment("retry", "/wheelgate retry nightly ref=release/2.13")
                await settle(github.faults.fail("GET", path, "hang"))
                world.source.push("release/2.13")
                await settle()
                run = world.repo.runs[-1]
                self.runs["in flight"] = run.id
                world.rig.server = Server(server.url, context)
                (await world.story(run)).cell.play(only=["gfx94X"])
                await settle()

                # GitHub starts a run, and neither its answer nor its event arrives.
                github.events.remove("workflow_run")
                world.source.push("release/2.15")
                await settle(github.faults.fail("POST", "*/dispatches", "hang", after=True))
                self.runs["unconfirmed"] = world.repo.runs[-1].id
                github.events.append("workflow_run")

                # Its build is queued behind that dispatch. The reply is posted, but not confirmed.
                world.clock.advance(1)
                self.comment("build", "/wheelgate build nightly ref=release/2.11 family=gfx94X")
                await settle(github.faults.fail("POST", "*/comments", "hang", after=True))
                github.webhook_url = None

    def comment(self, name, text):
        issue = open_issue(self.world).issue
        issue.comment("dev", text)
        self.issues[name] = issue.number

    async def store_deliveries_and_die(self):
        """What a server does before it answers 202. These turns are left ENQUEUED."""
        world = self.world
        log, before = world.github.webhooks.log, len(world.github.webhooks.log)
        self.ending.cell.play()
        self.ending.run.finish()
        self.comment("unread", "/wheelgate build nightly ref=release/2.12")
        async with open_context(Settings(world.environ), world.clock) as context:
            engine = context.db.work.queue = Engine(context, {})
            engine.notify = lambda: None
            for each in log[before:]:
                event = Event(each.payload, event=each.event, delivery_id=each.guid)
                if wake := await route(event, context.config, context.app.id):
                    await context.wake(wake)

    def while_it_is_down(self):
        """These events are lost. Only what the database remembers shows that something changed."""
        self.group.destroy()
        self.world.repo.issues[self.issues["pushed"]].push({"README.md": "More wheels.\n"})
