import pytest

from bot.github.errors import RateLimited
from bot.github.limits import Limits


class Time:
    now = 1000.0

    def __call__(self):
        return self.now


def pause_after(limits, **headers):
    with pytest.raises(RateLimited) as limit:
        limits.note(429, {name.replace("_", "-"): value for name, value in headers.items()}, b"")
    return limit.value.seconds


def test_concurrent_calls_that_hit_one_limit_back_off_once():
    limits = Limits(time := Time())
    for pause in (60, 120, 240):
        assert {pause_after(limits) for _ in range(16)} == {pause}
        limits.note(200, {}, b"")
        time.now += pause

    limits.note(200, {}, b"")
    assert pause_after(limits) == 60


def test_a_later_answer_does_not_shorten_a_pause():
    limits = Limits(time := Time())
    pause_after(limits, retry_after="600")
    pause_after(limits, retry_after="1")
    time.now += 599

    with pytest.raises(RateLimited):
        limits.admit("GET", "/app")


def test_a_pause_that_began_while_the_clock_was_ahead_lasts_a_minute_and_not_a_day():
    limits = Limits(time := Time())
    time.now += 86400
    assert pause_after(limits, x_ratelimit_remaining="0", x_ratelimit_reset="1600") == 60

    time.now -= 86400
    with pytest.raises(RateLimited):
        limits.admit("GET", "/app")
    time.now += 61
    limits.admit("GET", "/app")
