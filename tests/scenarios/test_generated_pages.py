"""A channel whose pages another tool writes."""

import pytest

from tests.support import known_good
from tests.support.generator import generate_pages
from tests.support.policies import adding, changed

OWN_PAGES = changed("example.com/nightly/", "example.com/all/")
POLICY = adding("channels.nightly", "pages = false", OWN_PAGES)


def generate(world, **options):
    generate_pages(world.stores / "nightly", world.stores / "all", **options)


def pages_in_store(world):
    return list((world.stores / "nightly").rglob("index.html"))


def publish_rocm(world):
    (page := world.stores / "all/rocm/index.html").parent.mkdir(parents=True)
    page.write_text('<a href="/another-bucket/rocm-7.1.tar.gz">x</a>')


async def released(world):
    run = await world.new_ref()
    await run.finish()
    generate(world)
    await world.skip(16)
    return run


async def test_a_build_is_released_once_the_generator_lists_all_of_it(idle_world):
    world = await idle_world.start(POLICY)
    run = await world.new_ref()
    await run.finish()

    assert world.released()
    assert world.receipts() == []
    assert "cannot be installed yet" in run.summary
    assert "pip install" not in run.summary

    generate(world, skip=["torchaudio"])
    await world.skip(16)
    assert "does not list torchaudio-" in run.summary
    assert world.receipts() == []

    generate(world)
    await world.skip(16)
    assert len(world.receipts()) == 1
    assert "cannot be installed" not in run.summary
    assert await world.pip_install("torch[device-gfx1151]") == run.torch_version
    assert pages_in_store(world) == []


@pytest.mark.slow
async def test_a_pin_is_resolved_through_release_url_and_linked_from_the_known_good_index(
    idle_world,
):
    world = await idle_world.start(known_good.with_known_good(policy=POLICY))
    run = await world.new_ref()
    run.cell.requires = ["rocm==7.1"]
    await run.finish()
    assert world.released() == []

    publish_rocm(world)
    (world.stores / "all/index.html").write_text('<a href="rocm/">rocm</a>')
    await world.skip(121)
    await world.skip(3600)

    assert world.released()
    [link] = known_good.links(world, "gfx1151", "rocm")
    assert link.href == f"{world.index_url}another-bucket/rocm-7.1.tar.gz"


@pytest.mark.slow
async def test_a_yank_hides_the_files_and_no_command_writes_a_page(idle_world, tmp_path):
    world = await idle_world.start(POLICY)
    await released(world)
    [receipt] = world.receipts()
    assert (await world.wheelgate("audit"))[0] == 0

    status, said = await world.wheelgate("yank", receipt.id, "--reason", "Broken.")
    assert (status, world.released()) == (0, [])
    assert "still install" not in said
    status, said = await world.wheelgate("audit", "--rebuild")
    assert status == 1
    assert "still offers torch-" in said

    # The store knows who writes its pages, even if the policy at hand does not.
    (stale := tmp_path / "stale.toml").write_text(world.localise(OWN_PAGES))
    for command in (["unyank", receipt.id], ["yank", receipt.id, "--reason", "Again."]):
        status, said = await world.wheelgate(*command, "--policy", stale)
        assert (status, bool(world.released())) == (0, command[0] == "unyank")
    await world.wheelgate("audit", "--rebuild", "--policy", stale)
    await world.skip(3600)
    assert pages_in_store(world) == []

    generate(world)
    assert (await world.wheelgate("audit"))[0] == 0


@pytest.mark.slow
async def test_a_yank_before_the_generator_lists_the_build_leaves_no_receipt_or_file(idle_world):
    world = await idle_world.start(POLICY)
    run = await world.new_ref()
    await run.finish()

    assert (await world.wheelgate("yank", run.run.id, "--reason", "Broken."))[0] == 0
    generate(world)
    await world.skip(121)

    assert world.receipts() == []
    assert world.released() == []
    assert pages_in_store(world) == []
