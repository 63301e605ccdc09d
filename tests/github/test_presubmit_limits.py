import pytest

from bot.github.errors import RateLimited
from bot.github.limits import (
    PRESUBMIT_WRITES,
    TURN_SPACING,
    WRITES_PER_MINUTE,
    Limits,
    as_presubmit,
)


def writes_admitted(limits):
    for count in range(1000):
        try:
            limits.admit("POST", "/check-runs")
        except RateLimited:
            return count
    pytest.fail("Writes have no limit.")


def pause_of(call, *arguments):
    with pytest.raises(RateLimited) as limit:
        call(*arguments)
    return limit.value.seconds


def test_presubmits_leave_some_of_each_minutes_writes():
    limits = Limits(lambda: 1000)
    with as_presubmit():
        assert writes_admitted(limits) == PRESUBMIT_WRITES
        limits.admit("GET", "/pulls")

    assert writes_admitted(limits) == WRITES_PER_MINUTE - PRESUBMIT_WRITES


def test_presubmits_leave_the_last_tenth_of_the_hours_calls():
    limits = Limits(lambda: 1000)
    quota = {"x-ratelimit-limit": "5000", "x-ratelimit-reset": "1600"}
    limits.note(200, quota | {"x-ratelimit-remaining": "499"}, b"")
    limits.admit("GET", "/pulls")
    with as_presubmit():
        assert pause_of(limits.admit, "GET", "/pulls") == 600
        limits.note(200, quota | {"x-ratelimit-remaining": "500"}, b"")
        limits.admit("GET", "/pulls")


def test_rate_limited_presubmits_retry_one_by_one_and_keep_their_place():
    limits = Limits(lambda: 1000)
    writes_admitted(limits)

    pauses = [pause_of(limits.require_room, waiter) - 60 for waiter in "abcba"]
    assert pauses == [place * TURN_SPACING for place in (0, 1, 2, 1, 0)]
