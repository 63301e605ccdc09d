"""The server tries a store's conditional writes before its first promotion there."""

import pytest

from bot.store import aws
from tests.support.examples import assume, iam
from tests.support.onward import nightly
from tests.support.recovery import ONE_STORE


async def start_on(world, bucket, **options):
    policy = ONE_STORE.replace("s3://wheels/", bucket.store)
    world.configure(store=bucket.store, **options)
    world.push_policy(policy.replace("https://wheels.example.com/", bucket.url))
    await world.start_server()


def keys(minio, bucket, prefix):
    listing = minio.client.list_objects_v2(Bucket=bucket.name, Prefix=prefix)
    return [each["Key"] for each in listing.get("Contents", ())]


@pytest.fixture
def on_calls(bucket):
    """Has a function see, and change, the parameters of each S3 call of one kind."""
    registered = []

    def register(operation, function):
        events, name = aws.client("s3").meta.events, f"before-parameter-build.s3.{operation}"
        registered.append((events, name, lambda params, **_: function(params) and None))
        events.register(*registered[-1][1:])

    yield register
    for events, name, handler in registered:
        events.unregister(name, handler)


@pytest.mark.parametrize(
    ("operation", "condition", "named"),
    [
        ("PutObject", "IfMatch", "If-Match on a write"),
        ("PutObject", "IfNoneMatch", "If-None-Match on a write"),
        ("CompleteMultipartUpload", "IfNoneMatch", "If-None-Match on a copy"),
        ("UploadPartCopy", "CopySourceIfMatch", "the source's ETag on a copy"),
    ],
)
async def test_a_store_that_ignores_a_condition_gets_nothing_until_it_is_fixed(
    idle_world, minio, bucket, on_calls, operation, condition, named
):
    world, ignored = idle_world, [condition]
    on_calls(operation, lambda params: [params.pop(each, None) for each in ignored] and None)
    await start_on(world, bucket)

    await (run := await world.new_ref()).finish()

    [promotion] = await world.db.promotions.find()
    assert (promotion.state, keys(minio, bucket, "nightly/")) == ("refused", [])
    assert f"{bucket.store}nightly/ ignores {named}, so" in promotion.details[0]
    assert "enforces conditional writes" in run.summary
    ignored.clear()
    await run.press("Promote")
    assert world.receipts()


@pytest.mark.parametrize("may_delete", [True, False])
async def test_minio_passes_the_write_probe_with_the_example_iam_policy_and_is_probed_once(
    idle_world, minio, bucket, monkeypatch, on_calls, may_delete
):
    world, rights, tried = idle_world, iam("bot", bucket), set()
    kept = [s for s in rights["Statement"] if may_delete or "doctor" not in str(s["Resource"])]
    assume(monkeypatch, minio, rights | {"Statement": kept + iam("build", bucket)["Statement"]})
    on_calls("PutObject", lambda params: tried.add(params["Key"]))
    await start_on(world, bucket)

    for ref in ("release/2.14", "release/2.15"):
        await nightly(world, ref)

    assert len(world.receipts()) == 2
    assert len([key for key in tried if "/doctor/" in key]) == 1
    assert bool(keys(minio, bucket, "nightly/_wheelgate/doctor/")) != may_delete


async def test_shadow_mode_writes_no_probe(idle_world, bucket, on_calls):
    world, written = idle_world, []
    on_calls("PutObject", lambda params: written.append(params["Key"]))
    await start_on(world, bucket, shadow=True)

    await (await world.fan_out(event="schedule")).finish()
    await world.skip(301)

    assert {each.state for each in await world.db.promotions.find()} == {"shadow"}
    assert [key for key in written if not key.startswith("staging/")] == []
