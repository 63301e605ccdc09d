"""With `pages = false`, a yank moves the files so that generated pages omit them."""

from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

import pytest

from bot.errors import Refused, Unavailable
from bot.index.audit import audit
from bot.index.publish import NotInstallable, Yanked, confirm, publish
from bot.index.records import publication_of
from bot.index.yanks import set_yanked, unmarked_note
from bot.releases.model import Decision
from bot.releases.yanks import yank_in_store
from bot.wheels.contents import Contents
from bot.wheels.yanks import hidden_key
from tests.support.dated_releases import dated, staged, stored, yank
from tests.support.http_stub import serving_folder
from tests.support.releases import NOW
from tests.support.writes import watched

HOST, DEP = "host 2 dep==2", "dep 2"


@pytest.fixture
def theirs(site):
    """Its generator walks the whole store, and lists whatever is named like a wheel."""
    is_served = site.release.public_url.startswith("http")
    with serving_folder(site.scratch) as url:
        site.files = site.release.public_url if is_served else f"{url}the%20release/"
        site.destination = replace(site.destination, url=f"{url}all/", pages=False)
        yield site


def generate(site):
    keys = [key for key in site.release.walk("") if key.endswith(".whl")]
    for project in ("host", "dep"):
        (folder := site.scratch / "all" / project).mkdir(parents=True, exist_ok=True)
        anchors = (f'<a href="{site.files}{quote(key)}">x</a>' for key in keys if project in key)
        (folder / "index.html").write_text("".join(anchors))


def release(site, day, *wheels, **options):
    draft = dated(day, day, ["main"])
    with pytest.raises(NotInstallable):
        publish(site.prepare(staged(site, wheels, **options), contents=Contents()), draft)
    generate(site)
    return confirm(site.destination, publication_of(site.destination, draft.id).receipt)


def unyank(site, receipt, **options):
    why = {"actor": "a", "reason": "Fine.", "at": NOW}
    return watched(set_yanked)(site.destination, receipt.id, False, **why, **options)


def codes(site):
    generate(site)
    return {each.code for each in audit(site.destination, deep=True)}


@pytest.mark.slow
def test_a_yank_hides_files_from_generated_pages_and_an_unyank_restores_them(theirs):
    release(theirs, 1, "host 1 dep==1", "dep 1")
    receipt, order = release(theirs, 2, HOST, DEP), []
    why = {"actor": "a", "reason": "Bad.", "at": NOW, "after_write": order.append}

    record = watched(set_yanked)(theirs.destination, receipt.id, True, **why)
    assert (codes(theirs), unmarked_note(theirs.destination, record)) == (set(), None)
    assert theirs.pip("host", index=theirs.destination.url) == {"host": "1", "dep": "1"}
    with pytest.raises(Refused):
        theirs.pip("host==2", index=theirs.destination.url)

    record = unyank(theirs, receipt, after_write=order.append)
    assert (codes(theirs), unmarked_note(theirs.destination, record)) == (set(), None)
    assert theirs.pip("host", index=theirs.destination.url) == {"host": "2", "dep": "2"}
    moved = [key.partition("-")[0] for key in order if key.endswith(".whl")]
    assert moved == ["host", "dep", "dep", "host"]


def test_a_yanked_file_name_can_be_released_again_only_with_the_same_bytes(theirs):
    yank(theirs, release(theirs, 2, HOST, DEP))

    rebuilt = staged(theirs, ["host 3 dep==2", DEP], salt="other")
    [problem] = theirs.prepare(rebuilt, contents=Contents(keep_released=["dep"])).problems
    assert problem.message.startswith("dep-2-py3-none-any.whl was released with other bytes")

    again = release(theirs, 3, "host 3 dep==2", DEP)
    audit(theirs.destination, rebuild=True)
    assert (stored(theirs), codes(theirs)) == (["dep 2", "host 3"], set())
    yank(theirs, again)
    assert stored(theirs) == []


def test_another_pipelines_file_under_the_name_is_neither_deleted_nor_replaced(theirs):
    yank(theirs, receipt := release(theirs, 2, DEP))
    theirs.release.put(name := receipt.files[0].name, b"theirs")

    yank(theirs, receipt)
    unyank(theirs, receipt)

    assert (theirs.release.read(name).data, codes(theirs)) == (b"theirs", {"changed_file"})
    theirs.release.delete([name])
    audit(theirs.destination, rebuild=True)
    assert codes(theirs) == set()


@pytest.mark.parametrize("moment", ["yanks.json", ".yanked", ".whl"])
async def test_the_sweep_finishes_a_yank_that_stopped(theirs, expire, moment):
    receipt = release(theirs, 2, HOST, DEP)
    await expire.sweep(theirs)
    why = {"actor": "a", "reason": "Bad.", "at": NOW}
    with suppress(ZeroDivisionError):
        watched(set_yanked)(
            theirs.destination,
            receipt.id,
            True,
            **why,
            after_write=lambda key: key.endswith(moment) and 1 / 0,
        )
    assert codes(theirs) == {"wrong_yank"}

    await expire.sweep(theirs)

    assert (stored(theirs), codes(theirs)) == ([], set())


def test_an_unyank_between_a_yanks_copy_and_its_deletion_loses_nothing(theirs):
    receipt = release(theirs, 2, DEP)

    def overtake(key):
        if key.endswith(".yanked"):
            unyank(theirs, receipt)

    why = {"actor": "a", "reason": "Bad.", "at": NOW, "after_write": overtake}
    watched(set_yanked)(theirs.destination, receipt.id, True, **why)

    assert (stored(theirs), codes(theirs)) == (["dep 2"], set())


def test_a_yank_without_delete_permission_is_recorded_and_names_the_permission(theirs, monkeypatch):
    receipt = release(theirs, 2, DEP)

    def refuse(store, keys):
        raise Unavailable("AccessDenied.")

    monkeypatch.setattr(type(theirs.release), "delete", refuse)

    assert "Allow s3:DeleteObject" in unmarked_note(theirs.destination, yank(theirs, receipt))
    assert codes(theirs) == {"wrong_yank"}


async def test_retention_deletes_the_hidden_copies(theirs, expire):
    yank(theirs, release(theirs, 1, "dep 1"))
    release(theirs, 2, DEP)

    await expire(theirs, 99)

    assert not [key for key in theirs.release.walk("") if "dep-1" in key]
    assert codes(theirs) == set()


async def test_the_sweep_of_an_old_yank_leaves_what_another_pipeline_has_put_there(theirs, expire):
    """An earlier wheelgate moved nothing, and told the operator to delete a yanked file."""
    receipt = release(theirs, 2, DEP)
    yank(theirs, receipt)
    name = receipt.files[0].name
    theirs.release.delete([hidden_key(name)])
    theirs.release.put(name, b"theirs")

    await expire.sweep(theirs)

    assert theirs.release.read(name).data == b"theirs"
    assert "other bytes" in unmarked_note(theirs.destination, yank(theirs, receipt))


def test_an_unyank_brings_back_no_damaged_copy_and_no_host_without_its_dependency(theirs):
    yank(theirs, receipt := release(theirs, 2, HOST, DEP))
    theirs.release.put(hidden_key("dep-2-py3-none-any.whl"), b"damaged")

    record = unyank(theirs, receipt)

    assert stored(theirs) == []
    assert "no longer has" in unmarked_note(theirs.destination, record)


def test_a_shared_dependency_yanked_mid_promotion_is_restored_before_its_dependant(theirs):
    first = release(theirs, 2, HOST, DEP)
    plan = theirs.prepare(staged(theirs, ["host 3 dep==2", DEP]), contents=Contents())
    yank(theirs, first)
    states = []

    with suppress(NotInstallable):
        watched(publish)(
            plan, dated(3, 3, ["main"]), after_write=lambda _: states.append(stored(theirs))
        )

    assert ["host 3"] not in states
    assert states[-1] == ["dep 2", "host 3"]


def test_a_yank_while_the_last_file_lands_stops_the_promotion_at_once(theirs):
    plan, draft = theirs.prepare(staged(theirs, [DEP]), contents=Contents()), dated(2, 2, ["main"])

    def overtake(key):
        if key.endswith(".metadata"):
            yank(theirs, draft)

    with pytest.raises(Yanked):
        watched(publish)(plan, draft, after_write=overtake)


@pytest.mark.parametrize("pages", [True, False])
def test_yanking_a_promotion_that_lost_a_name_conflict_keeps_the_other_pipelines_file(site, pages):
    site.destination = replace(site.destination, layout="by-project", pages=pages)
    plan, draft = site.prepare(staged(site, [DEP]), contents=Contents()), dated(2, 2, ["main"])
    site.add_foreign("dep", "2", salt="theirs")
    with pytest.raises(Refused):
        publish(plan, draft)

    record = yank(site, draft)

    assert (record.files, unmarked_note(site.destination, record)) == ((), None)
    assert (stored(site), [link.yanked for link in site.links("dep")]) == (["dep 2"], [None])


def test_a_release_says_that_it_offers_a_yanked_file_again(theirs):
    yank(theirs, release(theirs, 2, HOST, DEP))

    [said] = release(theirs, 3, "host 3 dep==2", DEP).warnings

    assert said == "dep-2-py3-none-any.whl was yanked, and this release offers it again."


@pytest.mark.parametrize("version", [1, 2])
async def test_the_sweep_hides_a_yanked_file_that_was_copied_back(
    theirs, expire, monkeypatch, version
):
    for day in (1, 2):
        yank(theirs, release(theirs, day, f"dep {day}"))
    await expire.sweep(theirs)
    name = f"dep-{version}-py3-none-any.whl"
    theirs.release.put(name, theirs.release.read(hidden_key(name)).data)
    assert codes(theirs) == {"wrong_yank"}
    monkeypatch.setattr("bot.releases.reconcile.pages.choice", lambda records: records[0])

    await expire.sweep(theirs)

    assert (stored(theirs), codes(theirs)) == ([], set())


@pytest.mark.parametrize("pages", [True, False])
def test_a_rebuild_ignores_the_yanks_of_another_store_that_shares_its_records(theirs, pages):
    home = theirs.destination.home
    theirs.destination = replace(theirs.destination, store=home + "a-{platform}/", pages=pages)
    with suppress(NotInstallable):
        plan = theirs.prepare(staged(theirs, [DEP]), contents=Contents())
        publish(plan, draft := dated(2, 2, ["main"]))
    yank(theirs, draft)
    other = replace(theirs.destination, store=home + "b-{platform}/", pages=not pages)

    found = {each.code for each in audit(other, rebuild=True)}

    assert (stored(theirs), "wrong_yank" in found) == (["dep 2"] if pages else [], False)


def test_a_yank_says_that_pins_on_its_files_break_and_the_audit_names_them(theirs):
    dep = release(theirs, 1, DEP)
    host = release(theirs, 2, HOST)
    why = Decision(actor="a", reason="Bad.", at=NOW)

    result = yank_in_store([theirs.destination], dep.id, why, yanked=True)

    assert result.marked
    assert [note for note in result.notes if "pins" in note and "wheelgate audit" in note]
    generate(theirs)
    [finding] = audit(theirs.destination)
    assert finding.code == "unmet_requirement"
    assert f"yank {host.id}" in finding.message

    assert yank_in_store([theirs.destination], dep.id, why, yanked=False).notes == []
    assert codes(theirs) == set()
