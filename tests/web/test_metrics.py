import aiohttp
from prometheus_client.parser import text_string_to_metric_families


async def scrape(world):
    async with aiohttp.request("GET", f"{world.server.url}/metrics") as answer:
        text = await answer.text()
    assert "acme" not in text
    return {
        (sample.name.removeprefix("wheelgate_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def test_metrics_count_what_happened(world):
    before, calls = await scrape(world), len(world.github.calls)
    run = await world.new_ref()
    assert (await scrape(world))["builds_in_flight",] == 1
    await run.finish()
    after = await scrape(world)

    def grown(*name):
        return after[name] - before.get(name, 0)

    assert grown("webhooks_total", "202") == [d.status for d in world.github.webhooks.log].count(
        202
    )
    writes = sum(call.method == "PATCH" for call in world.github.calls[calls:])
    assert grown("github_calls_total", "200", "PATCH") == writes > 0
    assert grown("turns_total", "done", "release") == grown("turn_seconds_count", "release") > 0
    assert [after[name,] for name in ("replicas", "builds_in_flight", "work_parked")] == [1, 0, 0]
