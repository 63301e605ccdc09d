"""Retention keeps what kept releases require, and the audit finds what nothing meets."""

import random
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from unittest.mock import patch

import pytest
from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bot.errors import Refused
from bot.index.audit import audit
from bot.index.ledger import read_yanks
from bot.retention import flow
from bot.retention.dependencies import Index
from bot.sandbox.wheels import make_sdist
from bot.wheels.contents import Contents
from tests.support.dated_releases import listed, release, stored, yank

ELSEWHERE = Contents(external=["*"])
"""No promotion waits for a pin."""
CP312, CP313 = "cp312-cp312-linux_x86_64", "cp313-cp313-linux_x86_64"


def helpers(site):
    return [each.split()[1] for each in stored(site) if each.startswith("helper ")]


async def test_pip_installs_the_same_after_the_only_release_of_a_dependency_expires(site, expire):
    release(site, 1, "torch 1", "base 1", "helper 0.9")
    release(site, 2, "torch 2", "helper 1.0 base")
    release(site, 50, "torch 3 helper>=1.0")

    await expire(site, 60)

    assert stored(site) == listed(site) == ["base 1", "helper 1.0", "torch 3"]
    assert audit(site.destination) == []
    if site.destination.store.startswith("file:"):
        assert site.pip("torch") == {"torch": "3", "helper": "1.0", "base": "1"}


@pytest.mark.parametrize(
    ("requirement", "kept"),
    [
        ("helper", ["3"]),
        ("Helper[fast]>=1", ["3"]),
        ("helper>1,<3", ["2"]),
        ("helper!=3", ["2"]),
        ("helper~=1.0", ["1"]),
        ("helper===2", ["2"]),
        ("helper>=1;extra=='gpu'", ["3"]),
        ("helper>=1;python_full_version>='3.12.4'", ["3"]),
        ("helper@https://wheels.example/helper-1-py3-none-any.whl", ["1"]),
        ("helper>3", []),
    ],
)
async def test_the_highest_version_that_meets_a_requirement_is_kept(
    local, expire, requirement, kept
):
    for day in (1, 2, 3):
        release(local, day, f"helper {day}")
    with patch("bot.wheels.set_faults._url_faults", return_value=()):  # URLs were once allowed.
        release(local, 50, f"torch 1 {requirement}")

    await expire(local, 60)

    assert helpers(local) == kept


@pytest.mark.parametrize(
    ("asker", "old", "new", "cell", "stays"),
    [
        (CP312, CP312, {"tag": CP312}, {}, False),
        (CP312, CP312, {"tag": "cp39-abi3-linux_x86_64"}, {}, False),
        (CP312, CP312, {"tag": CP313}, {"python": "3.13"}, True),
        (CP312, CP312, {"tag": "cp312-cp312-win_amd64"}, {"platform": "windows"}, True),
        (CP312, CP312, {"requires_python": ">=3.13"}, {"python": "3.13"}, True),
        ("cp39-abi3-linux_x86_64", "py3-none-any", {"tag": CP312}, {}, True),
        ("py3-none-any", "py3-none-any", {"tag": "py3-none-linux_x86_64"}, {}, True),
        *(
            (f"py3-none-{asker}_x86_64", "py3-none-any", {"tag": f"py3-none-{new}_x86_64"}, {}, x)
            for asker, new, x in [
                ("manylinux_2_28", "manylinux2014", False),
                ("manylinux_2_28", "manylinux_2_34", True),
                ("manylinux_2_28", "musllinux_1_2", True),
            ]
        ),
    ],
)
async def test_an_old_dependency_goes_only_if_the_newer_one_fits_every_machine(
    local, expire, asker, old, new, cell, stays
):
    release(local, 1, ("helper 1", {"tag": old}))
    release(local, 50, ("helper 2", new), cell=cell)
    release(local, 51, ("torch 1 helper", {"tag": asker}))

    await expire(local, 60)

    assert helpers(local) == ["1"] * stays + ["2"]


@pytest.mark.parametrize("newer", ["yanked", "prerelease", "lost", "sdist", "in another index"])
async def test_an_old_dependency_is_kept_if_pip_cannot_use_the_newer_one(local, expire, newer):
    template = f"{local.destination.store}/{{family}}/"
    local.destination = replace(local.destination, store=template)
    release(local, 1, "helper 1")
    if newer == "sdist":
        make_sdist(dist := local.scratch / "sdist", "helper", "2")
        plan = local.prepare(local.stage(dist, sdists=True), contents=Contents())
        receipt = local.publish(plan)
    else:
        cell = {"families": ["gfx94X"]} if newer == "in another index" else {}
        version = "2rc1" if newer == "prerelease" else "2"
        receipt = release(local, 50, f"helper {version}", cell=cell)
    release(local, 51, "torch 1 helper>=1")
    if newer == "yanked":
        yank(local, receipt)
    elif newer == "lost":
        local.release.delete([f"gfx110X/{receipt.files[0].name}"])

    await expire(local, 60)

    assert "1" in helpers(local)


async def test_a_pin_met_for_one_python_keeps_the_wheels_for_other_pythons(local, expire):
    release(local, 1, ("helper 1", {"tag": CP313}), cell={"python": "3.13"})
    release(local, 50, "torch 1 helper==1", ("helper 1", {"tag": CP312}))

    await expire(local, 60)

    assert local.pip("torch", python="3.13") == {"torch": "1", "helper": "1"}


@pytest.mark.parametrize(("local_part", "app"), [("", "app"), ("+cpu", "app"), ("", "torch")])
async def test_the_version_that_pip_backtracks_to_stays(local, expire, local_part, app):
    for day in (1, 2, 3):
        torch = f"torch {day}{local_part}" + " vision" * (app == "torch")
        release(local, day, torch, ref=f"kept {day}" if (app, day) == ("torch", 2) else "main")
        release(local, day + 3, f"vision {day} torch=={day}{local_part}")
    release(local, 50, "app 1" + " torch==2 vision" * (app == "app"))

    await expire(local, 60)

    assert "vision 1" not in stored(local)
    assert local.pip("app" if app == "app" else "torch==2")["vision"] == "2"


CONFLICTS = {
    "a pin with variants": [
        "helper 1+cpu base==1+cpu|base 1+cpu",
        "helper 1+cu128 base==1+cu128|base 1+cu128",
        "torch 1 helper==1 base==1+cpu",
    ],
    "a pin of its own cell": [
        "helper 1 base==1|base 1",
        "helper 2 base==2|base 2",
        "torch 1 helper>=1 core==1|core 1 base==1",
    ],
    "a cap": ["helper 1 base|base 1", "helper 2 base>=2|base 2", "torch 1 helper>=1 base<2"],
    "two ranges": ["helper 1", "helper 2", "helper 3", "torch 1 helper<3 core==1|core 1 helper!=2"],
    "a chain": [
        "helper 1 core==1|core 1 base==1|base 1",
        "helper 2 core==2|core 2 base==2|base 2",
        "torch 1 helper base==1",
    ],
    "two dependencies": [
        "helper 1 base==1|tool 1 base==1|base 1",
        "helper 2 base==2|base 2",
        "torch 1 helper tool",
    ],
}


@pytest.mark.parametrize("conflict", CONFLICTS)
async def test_pip_installs_the_same_where_the_highest_versions_conflict(local, expire, conflict):
    for day, wheels in enumerate(CONFLICTS[conflict], 1):
        release(local, day, *wheels.split("|"))
    before = local.pip("torch")

    await expire(local, 60)

    assert before["helper"].startswith("1")
    assert local.pip("torch") == before


async def test_a_pinned_local_version_is_kept_though_the_cell_has_the_plain_version(local, expire):
    release(local, 1, ("helper 1+cpu", {"tag": CP312}))
    release(local, 2, "tool 1 helper==1+cpu")
    release(local, 50, "torch 1 tool", "helper 1")

    await expire(local, 60)

    assert local.pip("torch")["helper"] == "1+cpu"


async def test_a_conflict_over_a_project_of_another_index_counts(local, expire):
    for day, numpy in enumerate(["numpy", "numpy>=1", "numpy>=2", "numpy>=2.1"], 1):
        release(local, day, f"helper {day} {numpy}")
    release(local, 50, "torch 1 helper numpy<2")

    await expire(local, 60)

    assert helpers(local) == ["2", "4"]


@pytest.mark.parametrize(("own", "kept"), [([], ["1+a", "1+b"]), (["helper 1+c"], ["1+c"])])
async def test_every_variant_of_a_pin_stays_unless_the_cell_has_its_own(local, expire, own, kept):
    release(local, 1, "helper 1+a")
    release(local, 2, "helper 1+b")
    release(local, 50, "torch 1 helper==1", *own)

    await expire(local, 60)

    assert helpers(local) == kept


async def test_a_shared_file_keeps_its_dependencies_after_each_holder_is_removed(
    local, expire, monkeypatch
):
    monkeypatch.setattr(flow, "REMOVE_BATCH", 1)
    release(local, 1, "base 1")
    release(local, 2, "helper 1 base")
    release(local, 3, "helper 1 base", "tool 1")
    release(local, 50, "torch 1 helper tool")

    for day in (60, 61):
        await expire(local, day)

        assert stored(local) == ["base 1", "helper 1", "tool 1", "torch 1"]


async def test_the_audit_finds_a_requirement_that_nothing_meets(local, expire):
    release(local, 1, "helper 1")
    release(local, 2, "torch 1")
    await expire(local, 60)
    receipt = release(local, 61, "torch 2 helper>=1 numpy>=2 helper>=5;os_name=='nt'")

    [finding] = audit(local.destination)

    assert finding.code == "unmet_requirement"
    assert "torch 2 needs helper>=1" in finding.message
    assert f"yank {receipt.id}" in finding.message
    assert audit(local.destination, external=["helper"]) == []

    local.add_foreign("helper", "2", tag=CP313)
    assert audit(local.destination) == [finding]
    local.add_foreign("helper", "3", tag=CP312)
    assert audit(local.destination) == []


@pytest.mark.parametrize(("requirement", "unmet"), [("helper>=1", 1), ("helper==1", 0)])
def test_the_audit_counts_a_yanked_file_only_for_an_exact_pin(local, requirement, unmet):
    helper = release(local, 1, "helper 1")
    torch = release(local, 2, f"torch 1 {requirement}")

    yank(local, helper)
    assert [each.code for each in audit(local.destination)] == ["unmet_requirement"] * unmet
    yank(local, torch)
    assert audit(local.destination) == []


PROJECTS, VERSIONS = ["a", "b", "c"], ["1", "2", "3rc1", "3", "4.dev1"]
FORMS = ["", "", ">=1", ">=2", "<3", "!=3", ">1,<=3", "==2", "~=2.0", "[x]>=1", ";extra=='x'"]
CELLS = {
    ("linux", "3.12"): [
        CP312,
        "cp311-abi3-manylinux_2_17_x86_64",
        "py3-none-manylinux_2_28_x86_64",
    ],
    ("linux", "3.13"): [CP313, "py3-none-linux_x86_64"],
    ("windows", "3.12"): ["cp312-cp312-win_amd64"],
}
HOSTS = [
    ["linux_x86_64"],
    ["linux_x86_64", "manylinux_2_17_x86_64"],
    ["linux_x86_64", "manylinux_2_17_x86_64", "manylinux_2_28_x86_64"],
    ["win_amd64"],
    ["macosx_14_0_arm64"],
]


@dataclass(frozen=True)
class File:
    project: str
    version: str
    tag: str
    python: str
    requires: tuple[str, ...]

    @property
    def name(self):
        return f"{self.project}-{Version(self.version)}-{self.tag}.whl"

    @property
    def wheel(self):
        text = " ".join([self.project, str(Version(self.version)), *self.requires])
        return text, {"tag": self.tag, "requires_python": self.python}


def machines():
    """For each of some real machines, whether it installs a file."""
    for (minor, abi), host in product([*product(range(9, 15), [""]), (13, "t"), (14, "t")], HOSTS):
        cp = f"cp3{minor}"
        own = tags.cpython_tags((3, minor), [cp + abi], host)
        supported = set(map(str, [*own, *tags.compatible_tags((3, minor), cp, host)]))
        yield lambda x, s=supported, v=f"3.{minor}": x.tag in s and v in SpecifierSet(x.python)


def highest(ranks):
    return {file for file in ranks if ranks[file] == max(ranks.values())}


def goes_with(file, pins):
    own = [Requirement(text) for text in file.requires if ";" not in text]
    return all("2" in x.specifier for x in own for pin in pins if x.name == pin.name)


def needed(kept, files, yanked, backtracking=False):
    """The oracle: the files of the kept cells, and all that pip picks for them on any machine."""
    queue, installers = [(file, cell) for cell in kept for file in cell], list(machines())
    found = {file for file, _ in queue}
    while queue:
        asker, cell = queue.pop()
        for text, installs, pre in product(asker.requires, installers, (False, True)):
            wanted = Requirement(text)
            own = [file for file in cell if f"{file.project}=={file.version}" == text]
            if own and all(each(own[0]) for each in installers if each(asker)):
                continue  # Another file of a pinned version adds nothing to the cell's own.
            fitting = {
                file: (file.name not in yanked, Version(file.version))
                for file in files
                if file.project == wanted.name and installs(file) and installs(asker)
                if wanted.specifier.contains(file.version, prereleases=True)
                if pre or not Version(file.version).is_prerelease
            }
            best = highest(fitting)
            if backtracking and "==" not in text:
                pins = [Requirement(x) for x in asker.requires if "==" in x.partition(";")[0]]
                best |= highest({x: at for x, at in fitting.items() if goes_with(x, pins)})
            queue += [(file, ()) for file in best - found]
            found |= best
    return found


def random_night(chance, known):
    """A cell and its files. A project requires only later ones, so there is no cycle."""
    (platform, python), own = chance.choice(list(CELLS.items()))
    files = []
    for project in chance.sample(PROJECTS, chance.choice([1, 1, 2])):
        later = [x for x in PROJECTS if x > project and chance.random() < 0.8]
        requires = tuple(x + chance.choice(FORMS) for x in later)
        tag, floor = chance.choice([*own, "py3-none-any"]), chance.choice([">=3.9", ">=3.12"])
        file = File(project, chance.choice(VERSIONS), tag, floor, requires)
        files.append(known.get(file.name, file))
    return {"platform": platform, "python": python}, files


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 20))]
)
async def test_exactly_what_pip_picks_for_the_kept_releases_stays(local, expire, monkeypatch, seed):
    disputed, all_usable = set(), Index._all_usable

    def noting(*arguments):
        """Note what stays because of a conflict. test_installable.py has the oracle for those."""
        disputed.update(keys := all_usable(*arguments))
        return keys

    monkeypatch.setattr(Index, "_all_usable", noting)
    chance, known, nights, live = random.Random(seed), {}, {}, {}
    monkeypatch.setattr(flow, "REMOVE_BATCH", chance.choice([1, 3, 25]))
    for day in range(1, 15):
        cell, files = random_night(chance, known)
        ref = chance.choice(["main", "main", "old"])
        with suppress(Refused):  # Its own wheels may not meet each other's requirements.
            wheels = [file.wheel for file in files]
            receipt = release(local, day, *wheels, ref=ref, cell=cell, contents=ELSEWHERE)
            nights[day], live[ref, "any"] = files, day
            known |= {file.name: file for file in files}
            with suppress(Refused):  # Each file may be shared with a live release.
                if chance.random() < 0.2:
                    yank(local, receipt)
                    continue
            live[ref, "not yanked"] = day
    yanked = {key for key, mark in read_yanks(local.release).marks().items() if mark}

    for today in (41, 99):
        for _ in range(4):  # A file that one step spared for another goes in a later pass.
            await expire(local, today)

        days = {day for day in nights if day > today - 31} | set(live.values())
        kept = [nights[day] for day in days]
        least = needed(kept, known.values(), yanked)
        alone = [
            *(file for cell in kept for file in cell),
            *map(known.get, disputed & known.keys()),
        ]
        most = needed([[file] for file in alone], known.values(), yanked, True)
        known = {key: known[key] for key in local.release.walk("") if key.endswith(".whl")}
        assert least <= set(known.values()) <= most
