"""Deleting old staged builds when the staging stores of two channels may be one folder."""

import pytest

from tests.support.policies import POLICY, adding


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "other", "days"),
    [
        ("{platform}/", "linux/", 10),
        ("linux/", "{platform}/", 10),
        ("linux/", "windows/", 1),
        ("linux/", "", 1),
    ],
)
async def test_a_shared_staging_folder_is_kept_for_the_longest_staging_days(
    idle_world, own, other, days
):
    first, between, last = POLICY.split("s3://wheels/staging/")
    policy = f"{first}s3://wheels/staging/{own}{between}s3://wheels/staging/{other}{last}"
    policy = adding("channels.nightly", "staging_days = 1", policy)
    world = await idle_world.start(adding("channels.fanout", "staging_days = 10", policy))
    run = await world.new_ref()
    await run.finish(failing=["gfx1151"])
    await world.skip((days - 0.5) * 86400)

    assert run.check.conclusion == "failure"
    assert list((world.stores / "staging").rglob("*.whl"))

    for _ in range(2):
        await world.skip(1.1 * 86400)

    assert list((world.stores / "staging").rglob("*.whl")) == []
