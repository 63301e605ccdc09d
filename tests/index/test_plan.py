from dataclasses import replace

import pytest

from bot.errors import Refused
from bot.index.checks import prepare
from bot.sandbox.wheels import make_wheel
from bot.store.urls import open_store
from tests.support.releases import CONTENTS, NEW, TAG

HOST = f"torch-{NEW}-{TAG}.whl"


def only_problem(plan):
    (problem,) = plan.problems
    return problem


def test_a_shared_device_wheel_that_was_not_staged_blocks(site):
    dist = site.build()
    next(dist.glob("*gfx110x*")).unlink()
    plan = site.prepare(site.stage(dist))

    assert only_problem(plan).code == "incomplete"
    assert f"amd_torch_device_gfx110x-{NEW}" in only_problem(plan).message
    assert "torch[device-gfx1100]" in only_problem(plan).message
    with pytest.raises(Refused, match="gfx110x"):
        site.publish(plan)
    assert site.release.walk("") == {}


@pytest.mark.parametrize(
    ("extras", "fault"), [({}, "no extra"), ({"device-gfx1100": []}, "an empty extra")]
)
def test_a_device_without_a_working_extra_blocks(local, tmp_path, extras, fault):
    make_wheel(tmp_path / "d", "torch", NEW, tag=TAG, extras=extras)
    problem = only_problem(local.prepare(local.stage(tmp_path / "d")))
    assert problem.code == "incomplete"
    assert f"{fault} device-gfx1100" in problem.message


def test_a_pin_of_another_pipeline_waits_until_it_appears(site):
    manifest = site.staged(requires=["rocm==10.1.0", "numpy>=1; python_version < '3'"])
    assert "rocm==10.1.0" in site.prepare(manifest).waiting[0]

    site.add_foreign("rocm", "10.0.0")
    site.add_foreign("rocm", "10.1.0", tag="py3-none-win_amd64")
    site.add_foreign("rocm", "10.1.0", tag="cp313-cp313-linux_x86_64")
    plan = site.prepare(manifest)
    assert (len(plan.waiting), plan.problems) == (1, ())
    with pytest.raises(Refused, match="does not offer yet"):
        site.publish(plan)

    site.add_foreign("rocm", "10.1.0")
    site.promote(manifest)
    assert site.pip("torch")["rocm"] == "10.1.0"


def test_a_source_distribution_meets_a_pin_unless_it_is_yanked(local):
    manifest = local.staged(requires=["rocm[libraries]==10.1.0"])
    local.release.put("rocm/index.html", b'<a href="rocm-10.1.0.tar.gz" data-yanked>x</a>')
    assert local.prepare(manifest).waiting
    local.release.put("rocm/index.html", b'<a href="rocm-10.1.0.tar.gz">x</a>')
    assert not local.prepare(manifest).waiting


def test_only_exact_pins_wait_and_external_ones_do_not(local):
    manifest = local.staged(requires=["filelock", "fsspec>=1", "jinja2==3.*", "SymPy==1.13.1"])
    (sentence,) = local.prepare(manifest).waiting
    assert "add it to external" in sentence
    assert not local.prepare(manifest, contents=replace(CONTENTS, external=["sympy"])).waiting


@pytest.mark.parametrize(
    ("platform", "python", "blocked"),
    [("linux", "3.12", True), ("linux", "3.14t", False), ("windows", "3.12", False)],
)
def test_environment_markers_are_evaluated_for_the_cells_platform_and_python(
    local, platform, python, blocked
):
    pin = "triton==3.8.0; platform_system == 'Linux' and python_version < '3.14'"
    plan = local.prepare(local.staged(platform=platform, python=python, requires=[pin]))
    assert bool(plan.problems) == blocked


def test_a_wheel_for_another_python_does_not_complete_a_cell(local):
    dist = local.build(python="3.13")
    next(dist.glob("*gfx110x*")).unlink()
    plan = local.prepare(local.staged(), local.stage(dist, python="3.13"))
    assert only_problem(plan).code == "incomplete"


def test_a_missing_package_and_a_project_of_someone_else_are_both_named(local):
    dist = local.build()
    make_wheel(dist, "numpy", "9.0")
    contents = replace(CONTENTS, packages=["torch", "apex"])
    plan = local.prepare(local.stage(dist), contents=contents)
    assert [problem.code for problem in plan.problems] == ["not_owned", "incomplete"]
    assert not local.prepare(local.stage(dist), contents=replace(CONTENTS, packages=[])).problems


def test_other_bytes_under_a_released_name_refuse_the_whole_promotion(site):
    site.promote(site.staged())
    before = site.release.walk("")
    plan = site.prepare(site.staged(python="3.13"), site.staged(salt="rebuilt"))

    assert {problem.code for problem in plan.problems} == {"conflict"}
    assert any(HOST in problem.message for problem in plan.problems)
    with pytest.raises(Refused):
        site.publish(plan)
    assert site.release.walk("") == before


def test_keep_released_ships_the_old_bytes_and_says_so(site):
    theirs = make_wheel(site.scratch / "theirs", "triton", "3.3.1", requires_python=">=3.8")
    site.release.put(theirs.name, theirs.read_bytes())
    dist = site.build(requires=["triton==3.3.1"])
    make_wheel(dist, "triton", "3.3.1", salt="rebuilt")
    manifest, keeping = site.stage(dist), replace(CONTENTS, keep_released=["triton"])
    if not site.release.records_hashes:
        # Without a link, it may be what an unfinished promotion of the first release left.
        assert "on no page" in only_problem(site.prepare(manifest, contents=keeping)).message
        site.release.put("triton/index.html", f'<a href="../{theirs.name}">x</a>'.encode())

    receipt = site.promote(manifest, contents=keeping)

    assert [file.name for file in receipt.cells[0].files if file.kept] == [theirs.name]
    assert "did not test" in receipt.warnings[0]
    assert site.release.read(theirs.name).data == theirs.read_bytes()
    assert site.pip("torch")["triton"] == "3.3.1"


def test_cells_may_share_a_file_only_if_they_agree_on_it(local):
    def cell(python, salt):
        dist = local.build(python=python)
        make_wheel(dist, "triton", "3.3.1", salt=salt)
        return local.stage(dist, python=python)

    assert (
        "Another cell" in only_problem(local.prepare(cell("3.12", "a"), cell("3.13", "b"))).message
    )
    receipt = local.promote(cell("3.12", "a"), cell("3.13", "a"))
    assert [len(each.files) for each in receipt.cells] == [4, 4]
    assert len(local.links("triton")) == 1


def test_a_file_overwritten_or_deleted_after_the_tests_is_refused(site):
    manifest = site.staged()
    staging = open_store(manifest.location)
    staging.put(HOST, (site.build(salt="x") / HOST).read_bytes())
    assert only_problem(site.prepare(manifest)).code == "staged_changed"
    staging.delete([HOST])
    assert only_problem(site.prepare(manifest)).code == "staged_missing"


def test_a_manifest_cannot_claim_the_hash_of_another_file(site):
    tested, other = site.staged(), site.staged(salt="untested")
    pairs = zip(tested.files, other.files, strict=True)
    forged = other.replace(files=tuple(b.replace(sha256=a.sha256) for a, b in pairs))
    assert {problem.code for problem in site.prepare(forged).problems} == {"staged_changed"}


def test_released_metadata_comes_from_the_wheel_and_not_from_the_staged_sidecar(site):
    manifest = site.staged()
    open_store(manifest.location).put(f"{HOST}.metadata", b"Name: torch\n")
    site.promote(manifest)
    assert b"device-gfx1100" in site.release.read(f"{HOST}.metadata").data


def test_a_build_that_sorts_lower_ships_with_a_warning(local):
    assert not local.promote(local.staged("2.14.0+rocm7.15")).warnings
    assert not local.promote(local.staged("2.13.0+rocm10.1")).warnings
    assert not local.promote(local.staged("2.14.0+rocm10.1", python="3.13")).warnings

    (warning,) = local.promote(local.staged("2.14.0+rocm10.1")).warnings

    assert warning.startswith("pip will pick torch-2.14.0+rocm7.15-cp312")
    assert local.pip("torch")["torch"] == "2.14.0+rocm7.15"


def test_a_cell_without_a_manifest_blocks(local):
    assert only_problem(prepare([[]], local.destination, CONTENTS)).code == "incomplete"


def test_wheels_of_a_family_that_the_manifest_leaves_out_never_ship(local):
    dist = local.build(families=["gfx94X", "gfx110X"])

    problem = only_problem(local.prepare(local.stage(dist, families=["gfx94X"])))

    assert problem.code == "unnamed_family"
    assert "is for gfx110X" in problem.message
    assert not local.prepare(local.stage(dist, families=["gfx94X", "gfx110X"])).problems


def test_an_unlisted_family_that_shares_devices_with_a_listed_one_is_no_problem(local):
    contents = replace(CONTENTS, devices={**CONTENTS.devices, "desktop": ["gfx1100"]})
    assert not local.prepare(local.staged(), contents=contents).problems


@pytest.mark.parametrize(
    ("place", "salt", "conflicts"),
    [("", "theirs", True), ("", "", False), ("", None, False), ("http://127.0.0.1/", None, True)],
)
def test_an_existing_link_without_a_hash_conflicts_if_its_bytes_may_differ(
    site, place, salt, conflicts
):
    if salt is not None:
        site.release.put(f"torch/{HOST}", (site.build(salt=salt) / HOST).read_bytes())
    page = "torch/" if site.release.serves_folders else "torch/index.html"
    site.release.put(page, f'<a href="{place}{HOST}">x</a>'.encode())

    problems = site.prepare(site.staged()).problems

    assert [each.code for each in problems] == ["conflict"] * conflicts
