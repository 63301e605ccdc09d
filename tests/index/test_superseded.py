"""A cell's new build sorts below an older one, by its local version alone."""

import subprocess
import sys
from dataclasses import replace

import pytest

from bot.index.audit import audit
from bot.index.ledger import RIVALS
from bot.index.publish import publish
from bot.index.yanks import set_yanked
from bot.sandbox.clients import isolated_environment
from bot.wheels.contents import Contents
from bot.wheels.pages import SUPERSEDED, render_page
from bot.wheels.receipt import TargetRecord
from tests.support.dated_releases import dated, release, staged, yank
from tests.support.releases import NOW

OLD, NEW = "2.14.0+rocm7.15", "2.14.0+rocm10.1"


def nightly(site, day, version, **options):
    return release(site, day, f"torch {version} triton=={version}", f"triton {version}", **options)


def marks(site, project="torch"):
    return [link.yanked for link in site.links(project)]


@pytest.mark.slow
def test_a_superseded_build_installs_only_by_pin_until_its_successor_is_yanked(site):
    nightly(site, 1, OLD)
    new = nightly(site, 2, NEW)

    assert site.pip("torch") == site.pip("torch==2.14.0") == {"torch": NEW, "triton": NEW}
    assert site.pip(f"torch=={OLD}") == {"torch": OLD, "triton": OLD}
    assert audit(site.destination) == []

    yank(site, new)
    assert (marks(site), site.pip("torch")["torch"]) == ([None, "Bad."], OLD)
    set_yanked(site.destination, new.id, False, actor="a", reason="Fine.", at=NOW)
    assert (marks(site), audit(site.destination)) == ([SUPERSEDED, None], [])


def test_uv_takes_the_new_build_and_still_the_old_one_by_its_pin(s3, tmp_path):
    nightly(s3, 1, OLD)
    nightly(s3, 2, NEW)
    command = [pytest.importorskip("uv").find_uv_bin(), "pip", "compile", "-", "--no-config"]
    command += ["--no-cache", "--no-python-downloads", "--python", sys.executable]
    command += ["--index-url", s3.release.public_url]

    for wanted, version in (("torch", NEW), (f"torch=={OLD}", OLD)):
        said = subprocess.check_output(command, input=wanted, text=True, env=isolated_environment())
        assert f"\ntorch=={version}" in said
        assert f"\ntriton=={version}" in said


def test_the_receipt_reports_superseded_files_and_warns_of_those_left_unmarked(local):
    nightly(local, 1, OLD)
    said = nightly(local, 2, NEW).warnings

    assert (marks(local), marks(local, "triton")) == ([SUPERSEDED, None], [None, None])
    assert [each.split("-")[0] for each in said] == ["Marked torch", "pip will pick triton"]


def test_another_cells_build_is_not_superseded(local):
    nightly(local, 1, OLD, ref="other")
    said = nightly(local, 2, NEW).warnings

    assert marks(local) == [None, None]
    assert said[0].startswith(f"pip will pick torch-{OLD}")


def test_a_file_that_two_cells_share_is_superseded_once_both_have_moved_on(local):
    release(local, 1, f"ext {OLD}", more={"other": [f"ext {OLD}"]})
    release(local, 2, f"ext {NEW}")
    assert marks(local, "ext") == [None, None]
    release(local, 3, f"ext {NEW}", ref="other")
    assert marks(local, "ext") == [SUPERSEDED, None]


def test_an_old_run_that_is_released_late_supersedes_no_newer_one(local):
    nightly(local, 2, "2.14.0+a20260821")
    nightly(local, 1, "2.14.0+a20260820")
    assert marks(local) == [None, None]


def test_an_old_run_that_is_released_late_and_sorts_higher_is_superseded(local):
    nightly(local, 2, NEW)
    nightly(local, 1, OLD)
    assert marks(local) == [None, SUPERSEDED]


async def test_a_link_that_a_sweep_restores_is_marked_superseded(local, expire):
    nightly(local, 1, OLD)
    local.release.delete(["torch/index.html"])
    nightly(local, 2, NEW)

    await expire.sweep(local)

    assert marks(local) == [None, SUPERSEDED]


def test_a_superseded_file_meets_an_exact_pin_and_no_other_requirement(local):
    release(local, 1, f"ext {OLD}")
    release(local, 2, f"ext {NEW}")

    def problems(requirement):
        build = staged(local, [f"plugin 1 {requirement}"])
        return local.prepare(build, contents=Contents(owns=["ext"])).problems

    assert problems(f"ext=={OLD}") == ()
    assert problems(f"ext!={NEW}")


def test_an_unreadable_log_is_a_finding_and_stops_no_release_or_yank(local):
    nightly(local, 1, OLD)
    local.release.put(RIVALS, b"{")

    yank(local, nightly(local, 2, NEW))

    assert [each.code for each in audit(local.destination)] == ["bad_superseded"]


@pytest.mark.parametrize("withdrawn", [OLD, NEW])
async def test_a_manual_yank_mark_is_kept_on_the_older_or_the_newer_build(local, expire, withdrawn):
    release(local, 1, f"ext {OLD}")
    release(local, 2, f"ext {NEW}")
    links = [x.with_yank("Mine.") if str(x.version) == withdrawn else x for x in local.links("ext")]
    local.release.put("ext/index.html", render_page("ext", links).encode())

    yank(local, release(local, 3, "ext 2.14.0+rocm10.0"))
    await expire.sweep(local)

    assert [str(x.version) for x in local.links("ext") if x.yanked == "Mine."] == [withdrawn]
    assert audit(local.destination) == []


def test_a_later_run_that_stopped_before_its_pages_supersedes_nothing(local):
    with pytest.raises(ZeroDivisionError):
        release(local, 2, f"ext {NEW}", after_write=lambda key: key.endswith(".whl") and 1 / 0)

    release(local, 1, f"ext {OLD}")

    assert marks(local, "ext") == [None]


def test_a_build_stays_current_until_each_of_its_families_has_a_later_one(local):
    def of_families(day, version, *families):
        plan = local.prepare(local.staged(version, families=families))
        draft = dated(day, day, ["main"])
        targets = tuple(TargetRecord(family=each, outcome="passed") for each in families)
        publish(plan, draft.replace(cells=(draft.cells[0].replace(targets=targets),)))

    of_families(1, OLD, "gfx94X", "gfx110X")
    of_families(2, NEW, "gfx110X")
    assert "amd-torch-device-gfx942" in local.pip("torch[device-gfx942]")

    of_families(3, "2.14.0+rocm10.2", "gfx94X", "gfx110X")
    assert marks(local) == [SUPERSEDED, None, None]


def test_a_wheel_for_musl_is_not_superseded_by_one_for_glibc(local):
    musl, glibc = ({"tag": f"py3-none-{x}_x86_64"} for x in ("musllinux_1_2", "manylinux_2_28"))
    release(local, 1, (f"ext {OLD}", glibc), (f"ext {OLD}", musl))
    release(local, 2, (f"ext {NEW}", glibc))

    assert ["musl" in x.name for x in local.links("ext") if x.yanked] == [False]


def test_another_pipelines_file_that_was_kept_is_not_superseded(local):
    local.destination = replace(local.destination, layout="by-project")
    local.add_foreign("ext", OLD, salt="theirs")
    release(local, 1, f"ext {OLD}", contents=Contents(keep_released=["ext"]))
    release(local, 2, f"ext {NEW}")

    assert marks(local, "ext") == [None, None]


def test_a_yank_clears_the_superseded_mark_even_if_the_later_file_stays_released(local):
    release(local, 1, f"ext {OLD}")
    later = release(local, 2, f"ext {NEW}", "docs 2")
    release(local, 3, f"ext {NEW}", ref="other")

    yank(local, later)

    assert (marks(local, "ext"), audit(local.destination)) == ([None, None], [])
