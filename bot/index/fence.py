"""The object in a release store through which every promotion and removal begins.

An actor reads the fence, decides, and claims the fence. It then reads holds and yanks, and commits
its intent. Claim and commit are conditional writes, so both fail if another has acted meanwhile.
Whoever reads the fence next revokes a claim, or carries an intent into the ledger. So an actor
that was frozen at any point either cannot begin, or can only repeat what others know of.
"""

from contextlib import suppress
from hashlib import sha256
from secrets import token_hex
from typing import Literal

from bot.errors import Unavailable
from bot.index.ledger import DRAFTS, encode, read_record, receipt_key
from bot.index.removals import Marks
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
    """New with each write, so that an ETag never returns."""
    claimed: bool = False
    draft: Receipt | None = None
    """A promotion that has begun, until its draft is stored."""
    marks: tuple[Marks, ...] = ()
    """A removal that has begun, until its files have left the catalog and the pages."""


class Fence:
    """A store's fence as one actor last saw it.

    Opening it revokes another actor's claim, and writes that one's intent into the ledger.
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
    def marks(self) -> tuple[Marks, ...]:
        """The marks of a removal whose files may still be offered. Promotions wait for it."""
        return self._record.marks

    def claim(self) -> None:
        self._write(claimed=True, marks=self._record.marks)

    def begin(self, draft: Receipt | None = None, marks: tuple[Marks, ...] = ()) -> None:
        """Commit a promotion or a removal, and put it into the ledger."""
        assert self._record.claimed
        self._write(draft=draft, marks=marks)
        self._carry_out()
        if draft:
            self.release()

    def release(self) -> None:
        """Clear the fence. Nothing is written if another actor has taken it over."""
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
