"""Any order of publishing, yanking, removing and damage ends in the pages that the ledger gives.

The oracle is a model of the story. It shares no code with the product's records, diff or parser.
"""

import hashlib
import html
import random
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import pytest

from bot.index.audit import audit
from bot.index.yanks import set_yanked
from tests.support.dated_releases import release
from tests.support.releases import NOW
from tests.support.writes import watched

FOREIGN = b'<a href="https://127.0.0.1/host-0.1.tar.gz" data-theirs="1">host-0.1.tar.gz</a>'
ROOT = [b"dep", b"host", b"shared"]
DAMAGE = [
    (rb' data-yanked="[^"]*"', b""),
    (rb"<a [^>]*sha256[^>]*>[^<]*</a>", b""),
    (rb"(<a [^>]*sha256[^>]*>[^<]*</a>)", rb"\1\1"),
    (rb"#sha256=...", b"#sha256=000"),
    (rb' data-core-metadata="[^"]*"', b""),
    (rb'<a href="[a-z]*/">[^<]*</a>', b""),
    (rb"<body>", b"<body><script>1 < 2</script>"),
]


@dataclass
class Build:
    id: str
    ref: str
    public: int
    local: int
    yanked: bool = False
    removed: bool = False

    @property
    def version(self):
        return f"{self.public}+{self.local}"


class Story:
    def __init__(self, site, expire, chance):
        self.site, self.store, self.expire, self.chance = site, site.release, expire, chance
        self.builds, self.saved, self.day, self.shared = [], [], 0, None
        self.locals = chance.sample(range(100), 100)
        self.store.put("host/index.html", FOREIGN)

    async def publish(self):
        """A host, a dependency that it pins, and a file that every build shares."""
        self.day += 1
        ref, public = self.chance.choice(["main", "main", "next"]), self.chance.choice([1, 1, 2])
        build = Build("", ref, public, self.locals.pop())
        wheels = f"host {build.version} dep=={build.version} shared==1", f"dep {build.version}"
        shared_is_marked = self.builds and not any(map(self.is_live, self.builds))
        if not shared_is_marked:
            build.id = release(self.site, self.day, *wheels, "shared 1", ref=ref).id
            self.builds.append(build)

    async def yank(self):
        build = self.chance.choice([each for each in self.builds if not each.removed])
        build.yanked = not build.yanked
        stop = self.chance.choice([None, None, "yanks.json", "host/"])

        def after_write(key):
            if stop and stop in key:
                raise InterruptedError

        why = {"actor": "a", "reason": "Bad.", "at": NOW, "after_write": after_write}
        with suppress(InterruptedError):
            watched(set_yanked)(self.site.destination, build.id, build.yanked, **why)
        self.shared = "Bad." if not any(map(self.is_live, self.builds)) else None

    async def remove(self):
        self.day += 31
        await self.expire(self.site, self.day)
        for build in self.builds:
            build.removed = not self.store.stat(f"host-{build.version}-py3-none-any.whl")

    async def sweep(self):
        await self.expire.sweep(self.site)

    async def damage(self):
        folder = self.chance.choice(["host/", "host/", "dep/", "shared/", ""])
        keys = self.store.page_keys(folder)
        keys = self.chance.choice([keys, keys[:1], keys[-1:]])
        kind, (pattern, new) = self.chance.random(), self.chance.choice(DAMAGE)
        old = self.chance.choice(self.saved)
        for key in keys:
            if kind < 0.3 and key in old:
                self.store.put(key, old[key])
            elif kind < 0.5:
                self.store.put(key, FOREIGN) if folder == "host/" else self.store.delete([key])
            elif blob := self.store.read(key):
                self.store.put(key, re.sub(pattern, new, blob.data, count=2))

    def save(self):
        keys = [key for at in ("host/", "dep/", "shared/", "") for key in self.store.page_keys(at)]
        self.saved.append({key: blob.data for key in keys if (blob := self.store.read(key))})

    @staticmethod
    def is_live(build):
        return not (build.yanked or build.removed)

    def expected(self):
        """By folder, each link's file with its mark."""
        pages = {"host/": [], "dep/": [], "shared/": [("shared-1", self.shared)]}
        for at, build in enumerate(self.builds):
            later = [each for each in self.builds[at + 1 :] if self.is_live(each)]
            rivals = [x for x in later if (x.ref, x.public) == (build.ref, build.public)]
            superseded = "Superseded" if any(x.local < build.local for x in rivals) else None
            if not build.removed:
                yank = "Bad." if build.yanked else None
                pages["host/"].append((f"host-{build.version}", yank or superseded))
                pages["dep/"].append((f"dep-{build.version}", yank))
        return {folder: sorted(links) for folder, links in pages.items()}

    def shown(self, key):
        found = []
        for tag in re.findall(r"<a ([^>]*sha256[^>]*)>", self.store.read(key).data.decode()):
            given = {k: html.unescape(v) for k, v in re.findall(r'([\w-]+)="([^"]*)"', tag)}
            name, digest = unquote(given["href"]).removeprefix("../").split("#sha256=")
            assert digest == self.sha256(name)
            assert given["data-core-metadata"] == f"sha256={self.sha256(name + '.metadata')}"
            mark = given.get("data-yanked")
            found.append((name.removesuffix("-py3-none-any.whl"), mark and mark.split()[0]))
        return sorted(found, key=lambda each: each[0])

    def sha256(self, key):
        return hashlib.sha256(self.store.read(key).data).hexdigest()


async def check(site, expire, seed):
    chance = random.Random(seed)
    story, told = Story(site, expire, chance), []
    steps = {"publish": 5, "yank": 4, "damage": 6, "remove": 1, "sweep": 2}
    for step in ["publish", *chance.choices(list(steps), list(steps.values()), k=24)]:
        told.append(step)
        await getattr(story, step)()
        story.save()

    await story.sweep()

    for folder, links in story.expected().items():
        for key in site.release.page_keys(folder):
            assert story.shown(key) == links, (key, told)
            assert folder != "host/" or b'data-theirs="1"' in site.release.read(key).data
    for key in site.release.page_keys(""):
        assert sorted(re.findall(rb'href="(\w+)/"', site.release.read(key).data)) == ROOT
    assert audit(site.destination) == []
    written = site.release.walk("")
    await story.sweep()
    assert site.release.walk("") == written


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 30))]
)
async def test_a_random_history_keeps_a_directory_store_consistent(local, expire, seed):
    await check(local, expire, seed)


@pytest.mark.parametrize("seed", range(100, 104))
async def test_a_random_history_keeps_an_s3_store_consistent(s3, expire, seed):
    await check(s3, expire, seed)
