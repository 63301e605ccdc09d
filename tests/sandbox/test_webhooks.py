import asyncio
from collections import Counter


async def test_a_payload_shows_the_state_at_the_time_of_its_event(github, repo, inbox):
    github.webhooks.connections = asyncio.Semaphore(1)
    repo.start_run("build.yml").add_job("test").finish()
    await github.delivered()

    jobs = [payload["workflow_job"] for event, payload, _ in inbox if event == "workflow_job"]
    assert [job["status"] for job in jobs] == ["queued", "in_progress", "completed"]
    assert {delivery.status for delivery in github.webhooks.log} == {202}


async def test_deliveries_alternate_between_replicas(github, inbox):
    github.webhook_url = [github.webhook_url + suffix for suffix in "12"]
    for _ in range(4):
        github.webhooks.send("ping", {})
    await github.delivered()

    assert Counter(path for *_, path in inbox) == {"/hook1": 2, "/hook2": 2}


async def test_events_need_an_installation_a_subscription_and_a_permission(github, repo, events):
    github.add_repository("pytorch/pytorch", installed=False).push()
    github.events.remove("create")
    github.permissions["checks"] = "read"
    del github.permissions["issues"]
    repo.push("topic")
    repo.open_issue().comment("ada", "Hello")

    assert events() == ["push"]


async def test_drops_repeats_and_order_follow_a_seed(github, inbox):
    github.webhooks.connections = asyncio.Semaphore(1)

    async def play(seed):
        inbox.clear()
        github.webhooks.disturb(drop=0.2, repeat=0.2, shuffle=True, seed=seed)
        for number in range(40):
            github.webhooks.send("ping", {"hook_id": number})
        await github.delivered()
        return [payload["hook_id"] for _, payload, _ in inbox]

    order = await play(1)
    assert order == await play(1) != await play(2)
    assert order != sorted(order)
    assert {order.count(number) for number in range(40)} == {0, 1, 2}


async def test_a_refused_delivery_can_be_found_and_sent_again(github, app, inbox, clock):
    secret, github.webhook_secret = github.webhook_secret, "another"
    for _ in range(3):
        github.webhooks.send("ping", {})
    await github.delivered()
    github.webhook_secret = secret

    first = await app("GET /app/hook/deliveries?per_page=2")
    (oldest,) = (await app(f"GET {first.links['next']['url']}")).json
    github.webhooks.redeliver(github.webhooks.log[oldest["id"] - 1])
    await github.delivered()
    attempts = [sent for sent in github.webhooks.log if sent.guid == oldest["guid"]]
    assert [attempt.status for attempt in attempts] == [401, 202]

    clock.now += 3 * 86_400 + 1
    assert (await app("GET /app/hook/deliveries")).json == []
