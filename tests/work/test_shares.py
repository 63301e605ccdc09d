import asyncio
from contextlib import ExitStack

import pytest

from bot.errors import Unavailable
from bot.work import shares
from bot.work.keys import Priority
from bot.work.shares import AT_ONCE, SHARE_SIZES, Scheduler, Share
from bot.work.timeout import within


def routine(owner):
    return Share(Priority.ROUTINE, str(owner))


class Turns(dict):
    """Turns by name, each in the line or running until it is ended."""

    def __init__(self):
        self.scheduler, self._ends = Scheduler(), {}

    def add(self, name, share):
        self._ends[name] = ExitStack()
        self[name] = self._ends[name].enter_context(self.scheduler.slot(share))

    def end(self, name):
        del self[name]
        self._ends.pop(name).close()

    @property
    def running(self):
        return [name for name, granted in self.items() if granted.is_set()]


async def test_free_slots_go_by_priority_and_then_round_robin_between_shares():
    turns, order = Turns(), []
    for number in range(AT_ONCE):
        turns.add(number, routine(number))
    turns.add("presubmit", Share(Priority.PRESUBMIT, "a"))
    for name in ("a1", "a2", "b1"):
        turns.add(name, routine(name[0]))
    turns.add("release", Share(Priority.RELEASE, "a"))
    turns.add("command", Share(Priority.COMMAND, "a"))

    turns.end(0)
    while started := turns.running[AT_ONCE - 1 :]:
        order += started
        turns.end(*started)

    assert order == ["command", "release", "a1", "b1", "a2", "presubmit"]


async def test_slow_work_in_one_share_does_not_starve_other_shares(monkeypatch):
    monkeypatch.setattr(shares, "SLOW_SECONDS", 0)
    turns, size = Turns(), SHARE_SIZES[Priority.ROUTINE]
    for number in range(200):
        turns.add(number, routine(number % 10))
    turns.add("healthy", Share(Priority.PRESUBMIT, "other"))
    assert len(turns.running) == AT_ONCE

    await turns["healthy"].wait()
    assert turns.running == [*range(10 * size), "healthy"]

    turns.end(10 * size + 3)
    turns.end(3)
    assert turns.running[-2:] == [10 * size + 13, "healthy"]


async def test_work_past_its_deadline_is_cancelled_and_not_waited_for():
    freed, seen = asyncio.Event(), []

    async def stubborn():
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")
            await freed.wait()

    with pytest.raises(Unavailable, match=r"s3://a/ did not answer within 0\.01 s"):
        await within(0.01, "s3://a/", stubborn())
    await asyncio.sleep(0)
    assert seen == ["cancelled"]
    freed.set()
