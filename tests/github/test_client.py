"""GitHub's limits and failures, over HTTP to the sandbox."""

import aiohttp
import pytest

from bot.errors import Unavailable
from bot.github import client
from bot.github.app import App
from bot.github.errors import RateLimited, Unanswered
from bot.github.limits import CONTENT_PER_HOUR, WRITES_PER_MINUTE, Limits
from bot.sandbox import GitHub
from bot.sandbox.clock import Clock

ABOUT = "/repos/acme/wheels"


@pytest.fixture
async def github(monkeypatch):
    monkeypatch.setattr(client, "READ_PAUSES", (0, 0))
    async with GitHub(Clock()) as github:
        github.add_repository("acme/wheels")
        yield github


@pytest.fixture
async def app(github):
    async with aiohttp.ClientSession() as http:
        yield App(http, github.url, str(github.app_id), github.private_key, github.clock)


@pytest.fixture
async def repository(app):
    return await app.repository("acme/wheels", shadow=False)


def statuses(github, path=ABOUT):
    return [call.status for call in github.calls if call.path == path]


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(
    ("how", "told", "wait"), [("primary", 900, 900), ("secondary", 45, 45), ("secondary", None, 60)]
)
async def test_no_request_is_sent_until_a_rate_limit_ends(
    github, repository, status, how, told, wait
):
    github.faults.fail("GET", ABOUT, how, retry_after=told, limit_status=status)
    for _ in range(2):
        with pytest.raises(RateLimited) as limit:
            await repository.get()
        assert limit.value.seconds == pytest.approx(wait, abs=10)

    github.clock.advance(wait + 1)
    await repository.get()

    assert statuses(github) == [status, 200]


async def test_no_call_is_sent_once_the_hourly_quota_is_used_up(github, repository):
    github.limits.hourly = 1
    await repository.get()
    with pytest.raises(RateLimited):
        await repository.get()

    assert statuses(github) == [200]


def test_writes_and_new_content_are_paced():
    clock = Clock()
    limits = Limits(clock)
    for _ in range(WRITES_PER_MINUTE):
        limits.admit("PATCH", "/check-runs/1")
    with pytest.raises(RateLimited):
        limits.admit("POST", "/check-runs")
    limits.admit("GET", "/check-runs/1")

    clock.advance(60)
    for _ in range(CONTENT_PER_HOUR):
        limits.admit("POST", "/issues/1/comments")
        clock.advance(2)
    with pytest.raises(RateLimited) as limit:
        limits.admit("POST", "/issues")
    assert limit.value.seconds == pytest.approx(3600 - 2 * CONTENT_PER_HOUR, abs=10)
    limits.admit("POST", "/actions/workflows/build.yml/dispatches")


def test_a_503_with_retry_after_pauses_later_calls_without_raising_itself():
    limits = Limits(Clock())
    limits.note(503, {"retry-after": "30"}, b"")
    with pytest.raises(RateLimited):
        limits.admit("GET", ABOUT)


@pytest.mark.parametrize("how", [500, 502, "drop"])
async def test_a_read_is_tried_again_and_a_write_is_not(github, repository, how):
    github.faults.fail("GET", ABOUT, how, times=2)
    assert (await repository.get())["full_name"] == "acme/wheels"

    github.faults.fail("POST", "*/issues", how, after=True)
    with pytest.raises(Unanswered):
        await repository.post("issues", {"title": "Once"})
    assert len(await repository.list("issues")) == 1


async def test_a_call_that_hangs_times_out(github, repository, monkeypatch):
    await repository.get()
    monkeypatch.setattr(client, "TIMEOUT", aiohttp.ClientTimeout(total=0.05))
    github.faults.fail("GET", ABOUT, "hang", times=3)
    with pytest.raises(Unanswered, match="did not answer GET /repos/acme/wheels: TimeoutError"):
        await repository.get()


async def test_a_token_is_kept_and_renewed_when_old_or_refused(github, repository):
    await repository.get()
    await repository.get()
    github.clock.advance(3601)
    await repository.get()
    github.tokens.expire()
    await repository.get()

    assert statuses(github) == [200, 304, 200, 401, 200]
    assert sum(call.path.endswith("access_tokens") for call in github.calls) == 3


async def test_a_reinstalled_app_raises_an_outage_instead_of_a_404(github, app, repository):
    github.installations["acme"] = github.next_id()
    with pytest.raises(Unavailable, match="uninstalled"):
        await repository.find("")

    assert await (await app.repository("acme/wheels", shadow=False)).find("")


async def test_unchanged_pages_cost_no_quota_and_hide_no_new_page(github, repository, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZES", (2, 1))
    await repository.post("issues", {"title": "Long"})
    for count in (1, 2, 3):
        await repository.post("issues/1/comments", {"body": "More"})
        assert len(await repository.list("issues/1/comments")) == count

    assert [(call.status, call.counted) for call in github.calls[-2:]] == [
        (304, False),
        (200, True),
    ]


async def test_pages_shrink_after_a_502(github, repository):
    await repository.post("issues", {"title": "One"})
    github.faults.max_page_size = 50

    assert len(await repository.list("issues")) == 1
    assert github.calls[-1].query["per_page"] == "30"
