"""What the install and search pages say, read over HTTP."""

import re
from urllib.parse import quote

from bot.releases.model import Decision
from tests.support.onward import STABLE, go_on, nightly
from tests.support.policies import POLICY
from tests.support.recovery import hold, restart
from tests.web.visits import HOME, TOKEN, get, pip_commands


async def test_after_a_yank_the_release_before_it_is_offered_with_a_notice(world):
    for _ in range(2):
        await (await world.fan_out(event="schedule")).finish()
        await world.skip(86400)
    first, second = world.receipts("fanout")
    yank = Decision(actor="ada", reason="Bad.", at=world.context.now())
    await world.db.promotions.set(second.id, yanked=yank)

    _, page = await get(world, "/install?gpu=gfx942:sramecc%2B:xnack-&python=3.13.0rc1")

    [command] = pip_commands(page)
    assert any(file.sha256 in command for file in first.files)
    assert f'was yanked.</strong> <a href="{HOME}/receipts/{second.id}">' in page


async def test_beside_a_public_repository_a_private_one_looks_like_a_missing_one(idle_world):
    idle_world.repo.private = True
    idle_world.github.add_repository("acme/open")
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    config = idle_world.root / "server.toml"
    config.write_text(config.read_text() + '[repositories."acme/open"]\nstores = []\n')
    world = await idle_world.start()
    await (await world.new_ref()).finish()
    [receipt] = world.receipts()
    sha256 = receipt.files[0].sha256
    assert "acme/open" in (await get(world, "/"))[1]

    for path, real, missing in (
        ("/search?q={}", sha256, "0" * 64),
        ("/install?gpu={}", "gfx942", "gfx943"),
        ("/r/acme/{}/runs/1", "wheels", "absent"),
    ):
        pages = [await get(world, path.format(name)) for name in (real, missing)]
        (status, page), (other_status, other) = ((s, p.partition("<footer")[0]) for s, p in pages)
        assert (status, page.replace(real, missing)) == (other_status, other)
        assert "/sign-in" in page.partition("</h1>")[2].partition("</p>")[0]
    assert receipt.id in (await get(world, f"/search?q={sha256}", TOKEN))[1]


async def test_the_install_page_explains_a_failed_held_excluded_or_unbuilt_release(idle_world):
    excluded = '[[exclude]]\nfamilies = ["gfx906"]\n'
    world = await idle_world.start(POLICY + excluded)
    broken = await world.new_ref("release/2.13")
    broken.cell.build("failure")
    await broken.finish()
    await hold(world)
    await (await world.new_ref("release/2.14")).finish()
    reasons = {
        "gpu=gfx942&ref=release/2.13": "The build failed.",
        "gpu=gfx942&ref=release/2.14": "Nothing failed, but the build has not been released.",
        "gpu=gfx906&ref=release/2.14": "The policy excludes it.",
        "gpu=gfx942&python=3.13": "No recent run of this channel has built it.",
    }

    for query, reason in reasons.items():
        _, page = await get(world, f"/install?{query}")
        assert re.search("<li><b>(.*?)</b>", page)[1] == reason


async def test_a_build_that_two_channels_released_is_shown_once(idle_world):
    world = await idle_world.start(STABLE)
    await go_on(world, await nightly(world))

    async def stable_section():
        _, page = await get(world, "/install?gpu=gfx942")
        return page.partition(">stable</a>")[2]

    shown, _, folded = (await stable_section()).partition("<details")
    assert pip_commands(shown) == []
    assert "The same files as in nightly" in folded
    assert "/stable/" in pip_commands(folded)[0]

    await nightly(world)

    assert len(pip_commands((await stable_section()).partition("<details")[0])) == 1


async def test_users_text_stays_text_in_search_results_and_the_sign_in_page(idle_world):
    idle_world.environ["WHEELGATE_DASHBOARD_TOKEN"] = TOKEN
    world, markup = await idle_world.start(), '"><script>x</script>'
    receipt = await nightly(world)
    yank = Decision(actor=markup, reason=markup, at=world.context.now())
    await world.db.promotions.set(receipt.id, yanked=yank)
    name, encoded = quote(receipt.files[0].name), quote(markup, safe="")

    for path in (
        f"/search?q={encoded}+{name}",
        f"/search?q={encoded}%00%ff",
        f"/r/acme/{encoded}/runs/1?{encoded}",
        f"/sign-in?next=/{encoded}",
        f"/install?gpu={encoded}",
    ):
        status, page = await get(world, path)
        assert (status < 500, "<script>" in page) == (True, False), path
    assert "Yanked." in (await get(world, f"/search?q={encoded}+{name}"))[1]


async def test_search_finds_a_release_after_the_database_is_lost(world):
    receipt = await nightly(world)

    await restart(world, restored=False)
    await world.settle()

    assert receipt.id in (await get(world, f"/search?q={receipt.files[0].sha256}"))[1]
