"""The fence of a release store, and the marks of a removal."""

import pytest

from bot.index.fence import Fence, Stale
from bot.index.ledger import Publication, encode, read_publication, receipt_key
from bot.index.removals import RemovalMarks
from bot.store.base import TargetChanged
from bot.store.directory import DirectoryStore
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Removal
from tests.support.releases import NOW, blank_receipt

RECEIPT = blank_receipt("1-a", 2)
CELL = RECEIPT.cells[0]


@pytest.fixture
def where(tmp_path):
    return Destination(f"{tmp_path.as_uri()}/", "flat")


def removed(cells, *, finished=False):
    marked = tuple(CELL.replace(removed_at=NOW if at < cells else None) for at in range(2))
    return RECEIPT.replace(cells=marked, removal=Removal(at=NOW, release_days=1, finished=finished))


def test_only_one_of_two_concurrent_readers_can_claim_the_fence(where):
    first, second = Fence(where), Fence(where)
    first.claim()
    first.begin(RECEIPT)

    with pytest.raises(Stale):
        second.claim()


def test_reading_the_fence_revokes_a_claim(where):
    (frozen := Fence(where)).claim()
    Fence(where)

    with pytest.raises(Stale):
        frozen.begin(RECEIPT)
    assert read_publication(open_store(where.home), RECEIPT.id) is None


def test_a_retried_write_that_conflicts_with_its_own_first_try_succeeds(where, monkeypatch):
    def twice(store, *arguments):
        real(store, *arguments)
        raise TargetChanged

    real = DirectoryStore.swap
    monkeypatch.setattr(DirectoryStore, "swap", twice)
    (fence := Fence(where)).claim()
    fence.begin(RECEIPT)

    assert read_publication(open_store(where.home), RECEIPT.id) == Publication(RECEIPT, False)


def test_a_removal_stays_in_the_fence_until_it_is_released(where):
    open_store(where.home).put(receipt_key(RECEIPT.id), encode(RECEIPT))
    marks = (RemovalMarks.of(Publication(removed(1), True)),)
    (frozen := Fence(where)).claim()
    frozen.begin(marks=marks)

    (other := Fence(where)).claim()
    frozen.release()
    assert Fence(where).marks == other.marks == marks
    Fence(where).release()
    assert Fence(where).marks == ()


@pytest.mark.parametrize("stale", [removed(1), removed(1, finished=True), removed(2)])
def test_stale_removal_marks_do_not_overwrite_newer_ones(where, stale):
    store, latest = open_store(where.home), removed(2, finished=True)
    store.put(receipt_key(RECEIPT.id), encode(RECEIPT))

    for each in (latest, stale):
        RemovalMarks.of(Publication(each, True)).write(store)

    assert read_publication(store, RECEIPT.id).receipt == latest
