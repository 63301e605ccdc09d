"""Records and pages in a directory store, with no server."""

import random
import shutil

import pytest

from bot.index.pages import Pages
from bot.index.staging import write_page
from bot.known_good import indexes
from bot.wheels.pages import SUPERSEDED, Link
from tests.support.known_good_history import CELLS, history, one_build, site_with

TORCH = "gfx2000/torch/"


def nights(root, versions):
    """A site, and one cell's builds with these local versions, oldest first."""
    site = site_with(root, 1)
    builds = history(*one_build(site, root / "dist"), CELLS * len(versions))[::CELLS]

    def built(entry, local):
        files = (
            f.replace(name=f.name.replace("+gpu", f"+{local}.gpu"), sha256=f"{entry.run_id:064x}")
            for f in entry.files
        )
        return entry.replace(files=tuple(files))

    return site, list(map(built, builds, versions))


def pages(site):
    folders = [f"gfx2000/{name}/" for name in site.store.folders("gfx2000/")]
    found = {at: set(Pages(site.store).links(at)) for at in ("gfx2000/", *folders)}
    return {at: links for at, links in found.items() if links}


def test_a_build_can_be_removed_while_the_release_store_is_unreadable(tmp_path):
    site, (old, bad, unseen) = nights(tmp_path, [9, 8, 7])
    indexes.add(site, [old, bad])
    indexes.refresh(site)
    write_page(site.store, "gfx2000/rocm/", [copied := Link("http://127.0.0.1/rocm-7.tar.gz")])
    indexes.add(site, [unseen])
    (tmp_path / "release").write_text("A file, so that no key can be read.")
    assert {link.yanked for link in pages(site)[TORCH]} == {SUPERSEDED, None}

    indexes.bar(site, [bad])

    assert [(x.name, x.yanked) for x in pages(site)[TORCH]] == [(old.files[0].name, None)]
    assert pages(site)["gfx2000/rocm/"] == {copied}


@pytest.mark.parametrize("seed", range(5))
def test_after_any_history_one_refresh_gives_the_pages_of_a_new_store(tmp_path, seed):
    dice = random.Random(seed)
    site, builds = nights(tmp_path, [dice.randrange(4) for _ in range(5)])
    indexes.add(site, builds[:1])
    steps = [
        lambda: indexes.add(site, dice.sample(builds, 2)),
        lambda: indexes.bar(site, dice.sample(builds, 1)),
        lambda: indexes.refresh(site),
        lambda: site.store.delete(site.store.page_keys(dice.choice(["gfx2000/", TORCH]))),
        lambda: write_page(site.store, "gfx2000/other/", [Link("other-1.tar.gz")]),
        lambda: write_page(
            site.store, TORCH, [x.with_yank("Old.") for x in Pages(site.store).links(TORCH)]
        ),
    ]
    for step in dice.choices(steps, k=12):
        step()

    [entries] = indexes.refresh(site).values()
    repaired = pages(site)
    shutil.rmtree(tmp_path / "good/gfx2000")
    indexes.refresh(site)

    assert repaired == pages(site)
    live = {entry.files[0].name for entry in entries if not entry.barred}
    assert {link.name for link in repaired.get(TORCH, ())} == live
