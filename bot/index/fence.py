"""The fence: an object in a release store that lets one promotion or removal begin at a time.

A replica reads the fence, decides what to do, and claims the fence. It then reads holds and yanks,
and commits its intent (a draft receipt or removal marks) to the fence. Claim and commit are
conditional writes, so both fail if another replica has acted meanwhile. The next reader revokes a
claim, or copies a committed intent into the store's records. So a replica that stalled at any point
either cannot begin, or can only repeat work that the others know of.
"""

from contextlib import suppress
from hashlib import sha256
from secrets import token_hex
from typing import Literal

from bot.errors import Unavailable
from bot.index.ledger import DRAFTS, encode, read_record, receipt_key
from bot.index.removals import RemovalMarks
from bot.model import Model
from bot.store.base import TargetChanged
from bot.store.urls import open_store
from bot.wheels.layout import Destination
from bot.wheels.receipt import Receipt


class Stale(Unavailable):
    """Another replica has acted on the store since this one read it."""


class FenceRecord(Model):
    schema_version: Literal[1] = 1
    token: str = ""
    """A random value, new with each write, so that the fence never has the same ETag twice."""
    claimed: bool = False
    draft: Receipt | None = None
    """The draft receipt of a promotion that has begun, kept here until it is in `drafts/`."""
    marks: tuple[RemovalMarks, ...] = ()
    """What a removal in progress deletes, kept here until the catalog and pages are updated."""


class Fence:
    """One replica's handle on the fence, the lock for starting promotions and removals.

    Opening it revokes another replica's claim, and stores any draft receipt or removal marks that
    the other replica had committed.
    """

    def __init__(self, destination: Destination) -> None:
        self._store, template = open_store(destination.home), destination.index({})
        # Stores that differ only below a placeholder keep their records in one folder.
        suffix = template and f"-{sha256(template.encode()).hexdigest()[:8]}"
        self._key = f"_wheelgate/fence{suffix}.json"
        record, self._etag = read_record(self._store, self._key, FenceRecord)
        self._record = record or FenceRecord()
        self._carry_out()
        if self._record.claimed or self._record.draft:
            self._write(marks=self._record.marks)

    @property
    def marks(self) -> tuple[RemovalMarks, ...]:
        """For each release, the cells and files that an unfinished removal is deleting."""
        return self._record.marks

    def claim(self) -> None:
        self._write(claimed=True, marks=self._record.marks)

    def begin(self, draft: Receipt | None = None, marks: tuple[RemovalMarks, ...] = ()) -> None:
        """Commit a draft receipt or removal marks to the claimed fence, then store them."""
        assert self._record.claimed
        self._write(draft=draft, marks=marks)
        self._carry_out()
        if draft:
            self.release()

    def release(self) -> None:
        """Clear the fence, unless another replica has taken it over."""
        with suppress(Stale):
            self._write()

    def _carry_out(self) -> None:
        if draft := self._record.draft:
            with suppress(TargetChanged):
                self._store.swap(receipt_key(draft.id, DRAFTS), encode(draft), None)
        for marks in self._record.marks:
            marks.write(self._store)

    def _write(self, **fields: object) -> None:
        new = FenceRecord(token=token_hex(16)).replace(**fields)
        try:
            self._etag, self._record = self._store.swap(self._key, encode(new), self._etag), new
        except TargetChanged:
            # The token tells whether it lost to its own first try, whose answer did not arrive.
            found, etag = read_record(self._store, self._key, FenceRecord)
            if not (found and found.token == new.token):
                raise Stale(f"Another replica has acted on {self._store.url} meanwhile.") from None
            self._etag, self._record = etag, new
