"""Runs the work queue on DBOS, a library for workflows that survive crashes.

A turn is one call of a work-queue key's handler. Two turns of the same key never overlap, even on
different replicas.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import ClassVar
from uuid import uuid4

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus

from bot.errors import BadInput, Unavailable
from bot.logs import log
from bot.work.context import Context, Flows
from bot.work.keys import STARTED, CommandKey, Key, Priority, SweepKey, parse_key
from bot.work.queue import Wake
from bot.work.shares import Scheduler, Share, share_of
from bot.work.worker import take_turn

# Pending work is stored under these names, so none of them may change.
APPLICATION, VERSION, QUEUE, WORKFLOW = "wheelgate", "1", "work", "turn"

TICK_SECONDS = 0.25
POLL_SECONDS = 0.5
"""How often to poll for work that another replica queued. Work queued here starts at once."""
PASS_ON_SECONDS = 5
"""If this replica is too busy to start queued work within this time, other replicas may take it."""
FLOOD_PACE_SECONDS = 2
"""During a burst of webhooks, one queued work item is started per this much CPU time."""
FLOOD_WAIT_SECONDS = 10
CALM_SECONDS = 0.5
"""A burst of webhooks counts as over after this long without a large batch of them."""
DRAIN_SECONDS = 15
HISTORY_SECONDS = 600
STALL_SECONDS = 30
"""How long heartbeats, timers or queued work may stall before the health check fails."""


@DBOS.step(name="take_turn")
async def _step(key: str) -> None:
    await Engine.current.turn(key, DBOS.workflow_id)


@DBOS.workflow(name=WORKFLOW)
async def _workflow(key: str) -> None:
    await _step(key)


class Engine:
    """Runs queued work in this process, fires timers, and takes over from dead replicas."""

    current: ClassVar["Engine"]
    """The engine that DBOS workflows call. DBOS allows only one in a process."""

    def __init__(self, context: Context, flows: Flows, only: Key | None = None) -> None:
        """Create an engine. If `only` is given, work for other keys is left to other servers."""
        self.context, self._flows, self._only = context, flows, only
        self.results: list[Exception | None] = []
        """If the engine runs only one work-queue key: each attempt's error, or None on success."""
        self._first_wake = Wake(only) if only else Wake(SweepKey(), STARTED)
        self.id = uuid4().hex
        self.ticked_at = self._beating_since = self._beat_at = time.monotonic()
        self._turns: dict[asyncio.Task[object], str | None] = {}
        """The asyncio tasks that are handling queued work, each with its DBOS workflow id."""
        self._idle: set[str | None] = set()
        """The ids of this replica's DBOS workflows that had no running task at the last check."""
        self._dropped: set[str | None] = set()
        self._stopping = False
        self._paced_until = 0.0
        self._scheduler = Scheduler()
        self._client = DBOSClient(
            system_database_engine=context.db.connections.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
        )

    def enqueue(self, db: sa.Connection, key: str) -> None:
        options = EnqueueOptions(
            workflow_name=WORKFLOW, queue_name=QUEUE, queue_partition_key=key, app_version=VERSION
        )
        self._client.enqueue_in_transaction(db, options, key)

    @property
    def is_working(self) -> bool:
        return bool(self._turns)

    def notify(self) -> None:
        if not self._stopping:
            DBOS.wake_queue(QUEUE)

    async def turn(self, key: str, workflow: str | None = None) -> None:
        """Handle a work-queue key once, retrying for as long as the database is down."""
        if workflow in self._dropped:
            return
        self._idle.discard(workflow)
        task = asyncio.current_task()
        assert task
        self._turns[task] = workflow
        # The key's next turn can start once DBOS has recorded the end of this one, in this task.
        task.add_done_callback(lambda _: self.notify())
        try:
            if not key.startswith(f"{CommandKey.kind}:"):
                await self._wait_out_flood()
            while not await self._try_turn(key):
                await asyncio.sleep(1)
        finally:
            del self._turns[task]

    async def _wait_out_flood(self) -> None:
        """Delay queued work during a burst of webhooks, so that they are answered in time."""
        work, deadline = self.context.db.work, time.monotonic() + FLOOD_WAIT_SECONDS
        start = self._paced_until = max(self._paced_until, time.process_time()) + FLOOD_PACE_SECONDS
        while time.monotonic() < work.flooded_at + CALM_SECONDS:
            if time.process_time() >= start or time.monotonic() >= deadline:
                return
            await asyncio.sleep(0.05)
        self._paced_until = 0

    async def _try_turn(self, key: str) -> bool:
        try:
            is_own = not self._only or key == str(self._only)
            if not (is_own and await self._run_when_scheduled(key)):
                await self.context.db.work.hand_back(key)
        except Exception as error:
            log.warning("turn not recorded", work=key, error=str(error))
            return False
        return True

    async def _run_when_scheduled(self, key: str) -> bool:
        """Wait for a scheduler slot, then handle a work-queue key.

        Returns False, with nothing run, if this server is stopping or too busy.
        """
        share = Share(Priority.ROUTINE, key)
        # A key that cannot be read still gets its turn, which records the failure.
        with suppress(ValueError, TypeError, BadInput):
            share = await share_of(self.context.db, parse_key(key, self._flows))
        with self._scheduler.slot(share) as granted:
            if not await self._wait_for(granted, share):
                return False
            result = await take_turn(self.context, self._flows, key, share.priority)
        if self._only:
            self.results.append(result)
        return True

    async def _wait_for(self, granted: asyncio.Event, share: Share) -> bool:
        db, lease = self.context.db, self.context.settings.lease_seconds
        while not (granted.is_set() or self._stopping):
            with suppress(TimeoutError):
                async with asyncio.timeout(PASS_ON_SECONDS):
                    await granted.wait()
            is_full = not granted.is_set() and self._scheduler.has_room(share)
            if is_full and not db.connections.is_sqlite and len(await db.replicas.alive(lease)) > 1:
                return False
        return not self._stopping

    async def trouble(self) -> str | None:
        """Return why the engine is stalled, or None. Raises Unavailable if the database is down.

        It is stalled if no heartbeat was stored for a lease and at least 30 s, if due work was not
        looked for in 30 s, or if work has been queued for two leases and 30 s while this replica
        runs none.
        """
        waited = await self.context.db.work.longest_wait()
        lease = self.context.settings.lease_seconds
        if time.monotonic() - self._beat_at > max(lease, STALL_SECONDS):
            return "The database takes no writes."
        if time.monotonic() - self.ticked_at > STALL_SECONDS:
            return "Work that falls due is not being queued."
        if not self._turns and waited > lease * 2 + STALL_SECONDS:
            return f"Work has been queued for {waited:.0f} s, and none is running."
        return None

    async def launch(self) -> None:
        Engine.current = self
        url = self.context.db.connections.url.render_as_string(hide_password=False)
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": VERSION,
                "executor_id": self.id,
                "system_database_url": url,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
                # No workflow waits for a notification, but shutting down waits for this poll.
                "use_listen_notify": False,
                "notification_listener_polling_interval_sec": 0.05,
                "run_migrations": False,
            }
        )
        await self.context.db.connections.migrate_with(lambda: DBOS.migrate(url))
        # A queue that is registered after the launch is noticed only a second later.
        # DBOS takes partitions at random, so the scheduler gets all of them to choose from.
        await self._client.register_queue_async(
            QUEUE, partition_concurrency=1, polling_interval_sec=POLL_SECONDS
        )
        await self.beat()
        DBOS.launch()
        self.context.db.work.queue = self
        await self.context.wake(self._first_wake)

    async def tick(self) -> None:
        await self.context.db.work.wake_due()
        self.ticked_at = time.monotonic()

    async def beat(self) -> None:
        await self.context.db.replicas.beat(self.id)
        now = time.monotonic()
        if now - self._beat_at > self.context.settings.lease_seconds / 2:
            self._beating_since = now
        self._beat_at = now

    async def take_over(self) -> None:
        """Restart the work that DBOS abandoned in this process, and the work of dead replicas."""
        db, lease = self.context.db, self.context.settings.lease_seconds
        unfinished = await DBOS.list_workflows_async(
            status=["PENDING", "ERROR"], load_input=False, load_output=False
        )
        await self._requeue_dropped([w for w in unfinished if w.executor_id == self.id])
        pending = [w for w in unfinished if w.status == "PENDING"]
        gone = {w.executor_id for w in pending if w.executor_id} - {self.id}
        # SQLite has one server, so any other is dead. On PostgreSQL, missed heartbeats prove that
        # only if our own got through for a whole lease. Otherwise, trust only clean shutdowns.
        if gone and not db.connections.is_sqlite:
            steady = self._beat_at - self._beating_since >= lease
            heard = time.monotonic() - self._beat_at < lease / 2
            gone -= await db.replicas.alive(lease if steady and heard else math.inf)
        if gone:
            log.warning("taking over", replicas=sorted(gone))
            await DBOS.recover_workflows_async(sorted(gone))
            self.notify()

    async def _requeue_dropped(self, own: list[WorkflowStatus]) -> None:
        """Requeue the work that DBOS lists as running here, but that has had no task for a while.

        DBOS abandons a workflow when it cannot write to the database, as on a full disk. The
        workflow stays pending, and would block its work-queue key until a restart.
        """
        idle = {w.workflow_id for w in own} - set(self._turns.values())
        dropped = [w for w in own if w.workflow_id in idle & self._idle]
        self._idle = {*idle}
        # If one was only slow to start, it must not run beside its replacement.
        self._dropped.update(w.workflow_id for w in dropped)
        for workflow in dropped:
            log.warning("turn dropped, and queued again", work=workflow.queue_partition_key)
            await self.context.db.work.hand_back(str(workflow.queue_partition_key))
            await DBOS.delete_workflows_async([workflow.workflow_id])

    async def prune(self) -> None:
        """Delete old, finished DBOS workflows, which DBOS would keep for ever."""
        before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - HISTORY_SECONDS))
        while old := await DBOS.list_workflows_async(
            status=["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"],
            completed_before=before,
            limit=500,
            load_input=False,
            load_output=False,
        ):
            await DBOS.delete_workflows_async([workflow.workflow_id for workflow in old])

    async def stop(self) -> None:
        """Wait briefly for running work, then stop DBOS. Unfinished work stays in the queue."""
        self._stopping = True
        launched, self.context.db.work.queue = self.context.db.work.queue, None
        with suppress(Exception):
            async with asyncio.timeout(DRAIN_SECONDS):
                while launched and await DBOS.list_workflows_async(
                    status="PENDING", executor_id=self.id, limit=1, load_input=False
                ):
                    await asyncio.sleep(0.02)
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1) as thread:
            await loop.run_in_executor(thread, DBOS.destroy)
        # DBOS had put its own executor in the default one's place, and has now shut it down.
        loop.set_default_executor(ThreadPoolExecutor())
        for task in self._turns:
            task.cancel()

    async def sign_off(self) -> None:
        with suppress(Unavailable):
            await self.context.db.replicas.leave(self.id)


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    """Repeat a background task at an interval until cancelled, and log whatever it raises."""
    while True:
        # Unlike `except Exception`, this also survives the cancellation of what the chore awaits.
        [error] = await asyncio.gather(chore(), return_exceptions=True)
        if error is not None:
            log.warning("chore failed", chore=chore.__name__, error=str(error) or repr(error))
        await asyncio.sleep(seconds)


@asynccontextmanager
async def run_engine(
    context: Context, flows: Flows, only: Key | None = None
) -> AsyncIterator[Engine]:
    engine = Engine(context, flows, only)
    beat = context.settings.lease_seconds / 6
    chores = [(beat, engine.take_over)]
    chores += [] if only else [(TICK_SECONDS, engine.tick), (60, engine.prune)]
    async with AsyncExitStack() as ending:
        ending.push_async_callback(engine.sign_off)
        # The heartbeat outlasts the drain, or another replica would repeat turns that still run.
        heartbeat = ending.enter_context(ExitStack())
        ending.push_async_callback(engine.stop)
        await engine.launch()
        heartbeat.callback(asyncio.create_task(_every(beat, engine.beat)).cancel)
        for chore in chores:
            ending.callback(asyncio.create_task(_every(*chore)).cancel)
        yield engine
