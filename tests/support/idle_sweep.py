"""What a sweep costs in S3 calls when an onward channel has nothing to do."""

from bot.index.ledger import YANKS, update_record
from bot.store import aws
from bot.store.urls import open_store
from bot.wheels.yanks import YankLog, YankRecord
from tests.support.onward import STABLE, go_on, nightly, start_on_bucket
from tests.support.policies import adding
from tests.support.recovery import decision, hold, yank

SWEEP_SECONDS = 301


async def start_with_releases(world, bucket):
    """Two releases have gone to stable, and the first is yanked."""
    await start_on_bucket(world, bucket, adding("channels.stable", "soak_hours = 48", STABLE))
    first = await nightly(world)
    await go_on(world, first)
    await yank(world, first.id)
    await hold(world, on=False)
    await go_on(world, await nightly(world, "release/2.15"))


def add_old_yanks(world, count):
    """Enter yanks of 64 files each into both channels' logs. Their releases are not made."""
    for channel, ending in (("nightly", ""), ("stable", "-stable")):
        records = tuple(
            YankRecord(
                receipt_id=f"{run}-{run:08x}{ending}",
                yanked=True,
                files=tuple(f"torch/torch-1.{run}.{n}-py3-none-any.whl" for n in range(64)),
                **vars(decision(world)),
            )
            for run in range(1, count + 1)
        )
        store = open_store(world.policy.channels[channel].release)
        update_record(
            store, YANKS, YankLog, lambda log, old=records: log.replace(records=old + log.records)
        )


async def idle_cost(world):
    """The calls of one sweep of all channels and the bytes that it reads, once all is settled."""
    for _ in range(3):
        await world.skip(SWEEP_SECONDS)
    sizes = []

    def count(http_response, model, **_):
        streamed = int(http_response.headers.get("Content-Length", 0))
        sizes.append(streamed if model.has_streaming_output else len(http_response.content))

    events = aws.client("s3").meta.events
    events.register("after-call.s3", count)
    try:
        await world.skip(SWEEP_SECONDS)
    finally:
        events.unregister("after-call.s3", count)
    return len(sizes), sum(sizes)
