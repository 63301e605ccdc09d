import asyncio
import random
import time

import pytest

from bot.db.schema import replica
from bot.sandbox.clock import Clock
from bot.settings import Settings
from bot.work.context import open_database
from bot.work.inbox import Inbox
from bot.work.queue import MAILBOX_BATCH, PARKED_AFTER, TURN_SECONDS, Wake
from bot.work.replicas import Replicas


class Queue(list):
    def enqueue(self, db, key):
        self.append(key)

    def notify(self):
        pass


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def work(database_url, clock):
    async with open_database(Settings({"DATABASE_URL": database_url}), clock) as db:
        db.work.queue = Queue()
        yield db.work


async def test_a_key_is_queued_once_and_again_if_woken_while_it_runs(work):
    await work.wake(Wake("a"), Wake("a"))
    await work.wake(Wake("a"))
    assert work.queue == ["a"]

    await work.begin("a")
    await work.wake(Wake("a", {"late": True}))
    await work.finish("a", [], None)

    assert work.queue == ["a", "a"]
    assert list((await work.begin("a")).values()) == [{"late": True}]


async def test_a_timer_that_fires_while_its_key_is_queued_or_running_is_not_lost(work, clock):
    await work.wake(Wake("a"))
    await work.wake(Wake("a", delay=5))
    clock.advance(6)
    await work.wake_due()
    assert work.queue == ["a"]

    await work.begin("a")
    await work.wake(Wake("a", delay=5))
    await work.finish("a", [], 600)
    clock.advance(6)
    await work.wake_due()
    await work.wake_due()
    assert work.queue == ["a", "a"]

    await work.begin("a")
    await work.finish("a", [], None)
    assert await work.busy() == []


async def test_a_turn_that_is_handed_back_is_queued_again_at_once(work):
    await work.wake(Wake("a"))
    await work.hand_back("a")
    await work.wake_due()

    assert work.queue == ["a", "a"]


async def test_work_that_went_missing_is_queued_again(work, clock):
    await work.wake(Wake("queued"), Wake("running"))
    await work.begin("running")
    clock.advance(TURN_SECONDS + 301)
    await work.wake_due()

    assert work.queue == ["queued", "running"] * 2


async def test_messages_keep_their_order_and_a_repeat_does_nothing(work):
    wakes = [Wake("a", {"n": n, "text": "\0\ud800"}) for n in range(20)]
    inbox = Inbox(work)
    await asyncio.gather(*map(inbox.store, [*wakes, wakes[3]]))
    messages = await work.begin("a")
    assert list(messages.values()) == [wake.message for wake in wakes]

    await work.finish("a", list(messages), None)
    await inbox.store(wakes[0])

    assert (work.queue, await work.begin("a")) == (["a"], {})


async def test_a_full_mailbox_takes_two_turns_and_pruning_keeps_unread_messages(work, clock):
    wakes = [Wake("a", {"n": n}) for n in range(MAILBOX_BATCH + 1)]
    await work.wake(*wakes)
    await work.finish("a", list(await work.begin("a")), None)
    assert work.queue == ["a", "a"]

    await work.prune(clock() + 1)
    await work.wake(wakes[0])

    assert list((await work.begin("a")).values()) == [{"n": MAILBOX_BATCH}, {"n": 0}]


async def test_wake_queues_parked_work_but_remind_does_not(work):
    for _ in range(PARKED_AFTER):
        await work.begin("parked")
        await work.postpone("parked", lambda _: 3600, "It broke.")

    await work.remind(Wake("parked"), Wake("other"))
    assert work.queue == ["other"]

    await work.wake(Wake("parked"))
    assert work.queue == ["other", "parked"]


async def test_writers_in_any_order_neither_deadlock_nor_lose_a_message(work):
    dice, keys, read = random.Random(1), ["a", "B", "a:b", "a-b", "é", "_"], []
    wakes = [Wake(dice.choice(keys), {}, dice.choice([0, 1e-6])) for _ in range(60)]
    batches = [dice.sample(wakes, 20) for _ in range(30)]

    async def turns(key, count):
        for _ in range(count):
            messages = list(await work.begin(key))
            read.extend(messages)
            await work.finish(key, messages, dice.choice([None, 0, 1e-6]))
            await work.wake_due()

    await asyncio.gather(*(turns(key, 5) for key in keys), *(work.wake(*each) for each in batches))
    await asyncio.gather(*(turns(key, 1) for key in keys))

    assert sorted(read) == sorted({wake.id for batch in batches for wake in batch})


async def test_work_marked_before_the_clock_went_back_is_queued_once(work, clock):
    await work.wake(Wake("earlier", delay=3 * 86400))
    work.clock = lambda: clock() + 86400
    await work.wake(Wake("queued"), Wake("running"))
    await work.begin("running")
    await work.wake(*(Wake("timer", {"n": n}, delay=5) for n in (1, 2)))
    work.queue.clear()

    work.clock = clock
    await work.wake_due()
    await work.wake_due()
    await work.wake(Wake("timer", {"n": 3}))

    assert sorted(work.queue) == ["queued", "running", "timer"]
    assert [message["n"] for message in (await work.begin("timer")).values()] == [1, 2, 3]


async def test_a_heartbeat_dated_in_the_future_still_expires(work):
    replicas, beat = Replicas(work.connections), {"id": "gone", "seen_at": time.time() + 86400}
    await work.connections.write(lambda db: db.execute(replica.insert(), beat))

    assert await replicas.alive(60) == {"gone"}
    await asyncio.sleep(0.02)
    assert await replicas.alive(0.01) == set()
