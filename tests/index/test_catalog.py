"""`why` and `yank` find their receipts through the catalog, however many the store has."""

import shutil
from collections import Counter

import pytest

from bot.errors import Refused
from bot.index import catalog
from bot.index.audit import audit
from bot.index.ledger import encode, receipt_key
from bot.index.records import MAX_HOLDERS, receipts, wheel_history
from bot.releases.model import Decision
from bot.releases.yanks import yank_in_store
from bot.sandbox.wheels import make_wheel
from bot.store.base import in_parallel
from tests.support.releases import NEW, NOW, OLD, TAG, find_receipts

HOST, TRITON = f"torch-{NEW}-{TAG}.whl", "triton-3.3.1-py3-none-any.whl"


def promote(site, version):
    dist = site.build(version)
    make_wheel(dist, "triton", "3.3.1")
    return site.promote(site.stage(dist))


def yank(site, *ids, yanked=True):
    why = Decision(actor="octocat", reason="Wrong.", at=NOW)
    return yank_in_store([site.destination], ",".join(ids), why, yanked=yanked)


def marks(site, project):
    return [link.yanked for link in site.links(project)]


def as_the_first_release_left_it(site):
    site.release.delete(site.release.walk("_wheelgate/catalog"))


def add_nights(site, model, numbers):
    """Receipts of other nights, which all share its triton."""

    def write(number):
        text = encode(model).replace(model.id.encode(), f"{number}-0".encode())
        text = text.replace(NEW.encode(), f"2.0.{number}".encode())
        site.release.put(receipt_key(f"{number}-0"), text)

    in_parallel(write, numbers)
    as_the_first_release_left_it(site)
    catalog.complete(site.release)


@pytest.mark.parametrize("many", [90, pytest.param(3650, marks=pytest.mark.slow)])
def test_the_store_calls_are_the_same_with_36_receipts_and_with_many(local, monkeypatch, many):
    receipt, calls, store = promote(local, NEW), Counter(), type(local.release)

    def counted(name, real):
        return lambda *arguments: calls.update([name]) or real(*arguments)

    def calls_of_commands():
        calls.clear()
        wheel_history(local.destination, HOST)
        shared = wheel_history(local.destination, TRITON)
        yank(local, "4711")
        yank(local, receipt.id, yanked=False)
        return dict(calls), len(shared.publications), len(shared.others)

    for name in ("stat", "read", "walk", "open", "put", "swap"):
        monkeypatch.setattr(store, name, counted(name, getattr(store, name)))
    add_nights(local, receipt, range(1, 36))
    calls_of_commands()
    few = calls_of_commands()
    add_nights(local, receipt, range(36, many))

    assert calls_of_commands() == (few[0], MAX_HOLDERS, many - MAX_HOLDERS)
    assert sum(few[0].values()) < 120


@pytest.mark.parametrize(
    ("query", "count"),
    [(NEW, 1), (f"torch=={NEW}", 1), ("2.0.1.0", 1), (f"triton=={NEW}", 0), ("triton 3.3.1", 30)],
)
def test_a_version_is_found_without_reading_other_receipts(local, monkeypatch, query, count):
    add_nights(local, promote(local, NEW), range(1, 30))
    store, keys = type(local.release), []
    real = store.read
    monkeypatch.setattr(store, "read", lambda self, key: keys.append(key) or real(self, key))

    found = wheel_history(local.destination, query)

    assert len(found.publications) + len(found.others) == count
    read = [key for key in keys if "/receipts/" in key]
    assert len(read) == min(count, MAX_HOLDERS)


def test_a_store_of_the_first_release_is_read_as_it_is_and_gets_a_catalog_at_a_yank(site):
    first, second = promote(site, OLD), promote(site, NEW)
    as_the_first_release_left_it(site)
    before = site.release.walk("")

    assert find_receipts(site.destination, TRITON) == [first, second]
    assert (audit(site.destination), site.release.walk("")) == ([], before)

    notes = yank(site, second.id).notes

    assert notes == [f"Spared {TRITON}, which {first.id} also released."]
    assert catalog.read_head(site.release).complete


def test_a_yank_of_files_that_another_receipt_also_holds_is_refused_and_names_it(local):
    manifest = local.staged()
    first, second = local.promote(manifest), local.promote(manifest)

    with pytest.raises(Refused, match=f"give {first.id},{second.id}"):
        yank(local, first.id)
    assert local.release.read("_wheelgate/decisions.json") is None

    assert yank(local, first.id, second.id).notes == []
    assert marks(local, "torch") == ["Wrong."]


@pytest.mark.parametrize("damage", [b"", b"{", b'{"schema_version": 9}'])
@pytest.mark.parametrize("catalogued", [True, False])
def test_one_unreadable_receipt_stops_nothing_else(local, damage, catalogued):
    old, new = promote(local, OLD), promote(local, NEW)
    local.release.put(receipt_key(old.id), damage)
    local.release.put(receipt_key("1-0"), damage)
    if not catalogued:
        as_the_first_release_left_it(local)

    yank(local, new.id)
    assert (marks(local, "torch"), marks(local, "triton")) == ([None, "Wrong."], [None])
    assert find_receipts(local.destination, TRITON) == [old, new]
    assert promote(local, "3.0") == receipts(local.destination)[-1]
    assert [each.code for each in audit(local.destination)] == ["bad_receipt"] * 2


def test_a_damaged_catalog_gives_the_same_answers_and_is_rebuilt(local):
    first = promote(local, OLD)
    local.release.put("_wheelgate/catalog/3.3.1.json", b"")

    assert find_receipts(local.destination, TRITON) == [first]
    assert [each.code for each in audit(local.destination)] == ["bad_catalog"]
    second = promote(local, NEW)
    assert find_receipts(local.destination, TRITON) == [first, second]

    shutil.rmtree(local.release.root / "_wheelgate/catalog")
    assert {each.repaired for each in audit(local.destination, rebuild=True)} == {True}
    assert find_receipts(local.destination, HOST) == [second]


def test_an_unreadable_log_of_holds_does_not_stop_a_yank(local):
    receipt = promote(local, NEW)
    local.release.put("_wheelgate/decisions.json", b"")

    assert "Then hold the channel" in yank(local, receipt.id).notes[0]
    assert marks(local, "torch") == ["Wrong."]


def test_an_unreadable_log_of_yanks_is_a_finding_and_no_mark_is_rebuilt_away(local):
    yank(local, promote(local, NEW).id)
    local.release.put("_wheelgate/yanks.json", b"")

    assert [each.code for each in audit(local.destination, rebuild=True)] == ["bad_yanks"]
    assert marks(local, "torch") == ["Wrong."]
