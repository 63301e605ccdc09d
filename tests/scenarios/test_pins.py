"""A pin that another index meets."""

from tests.support.policies import adding


async def test_a_build_ships_once_a_pins_from_index_has_its_pinned_dependency(idle_world):
    key = 'pins_from = ["https://wheels.example.com/sdk/{platform}/"]'
    world = await idle_world.start(adding("workflows.linux", key))
    run = await world.new_ref()
    run.cell.requires = ["rocm==7.1"]
    await run.finish()

    assert "/sdk/linux/" in run.summary
    assert world.released() == []

    (page := world.stores / "sdk/linux/rocm/index.html").parent.mkdir(parents=True)
    page.write_text('<a href="/another-bucket/rocm-7.1.tar.gz">x</a>')
    await world.skip(121)

    assert len(world.receipts()) == 1
    assert run.summary.count(f'--extra-index-url "{world.index_url}sdk/linux/"') == 2
