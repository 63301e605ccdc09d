import aiohttp
import pytest

ISSUE = {"title": "Nightly"}


@pytest.mark.parametrize("after", [False, True])
async def test_a_call_fails_before_or_after_taking_effect(github, repo, api, after):
    github.faults.fail("POST", "*/issues", 502, times=2, after=after)

    assert [(await api("POST issues", ISSUE)).status for _ in range(3)] == [502, 502, 201]
    assert len(repo.issues) == (3 if after else 1)


@pytest.mark.parametrize(
    ("how", "error"), [("hang", TimeoutError), ("drop", aiohttp.ClientConnectionError)]
)
async def test_an_answer_can_be_lost(github, repo, api, how, error):
    github.faults.fail("POST", "*/issues", how, after=True)

    with pytest.raises(error):
        await api("POST issues", ISSUE, timeout=aiohttp.ClientTimeout(1 if how == "hang" else 30))
    assert (len(repo.issues), github.calls[-1].status) == (1, 0)


async def test_rate_limit_faults_say_when_to_retry(github, api, clock):
    github.faults.fail("GET", "*", "primary", retry_after=30)
    github.faults.fail("GET", "*", "secondary", retry_after=7, limit_status=429)
    primary, secondary = await api("GET pulls"), await api("GET pulls")

    assert (primary.status, primary.headers["X-RateLimit-Remaining"]) == (403, "0")
    assert int(primary.headers["X-RateLimit-Reset"]) == pytest.approx(clock.now + 30, abs=1)
    assert (secondary.status, secondary.headers["Retry-After"]) == (429, "7")


async def test_one_page_or_every_large_page_can_fail(github, api):
    github.faults.fail("GET", "*/pulls", 500, query={"page": 2})
    github.faults.max_page_size = 50

    queries = ("page=1", "page=2", "per_page=51", "per_page=50")
    assert [(await api(f"GET pulls?{query}")).status for query in queries] == [200, 500, 502, 200]


async def test_random_failures_follow_their_seed(github):
    def draw(seed):
        github.faults.fail_randomly(0.1, seed=seed)
        return [github.faults.take("GET", "/", {}) for _ in range(1000)]

    assert draw(1) == draw(1) != draw(2)
    assert 70 < sum(fault is not None for fault in draw(1)) < 130
