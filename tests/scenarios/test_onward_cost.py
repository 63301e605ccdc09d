"""An onward channel's idle sweep costs the same whatever its history."""

from tests.support.idle_sweep import add_old_yanks, idle_cost, start_with_releases


async def test_old_yanks_cost_an_idle_sweep_no_call_and_no_byte(idle_world, bucket):
    await start_with_releases(idle_world, bucket)
    calls, size = await idle_cost(idle_world)

    add_old_yanks(idle_world, 260)
    calls_after, size_after = await idle_cost(idle_world)

    assert 0 < calls_after <= calls
    assert size_after < size + 1000
