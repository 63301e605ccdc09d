"""Signing the releases that this server has made.

Only the database's copy of a receipt is signed, never one read from a store. Otherwise anyone who
can write to the store could get anything signed.
"""

from bot.db.notes import Kind
from bot.errors import WheelgateError
from bot.logs import log
from bot.model import Model
from bot.releases.model import Released
from bot.signing.envelope import signer_of, write_summary
from bot.work.context import Context
from bot.work.keys import SigningKey
from bot.work.queue import Messages, Transaction, Wake


class UnsignedReceipt(Model):
    id: str
    home: str


UNSIGNED = Kind("unsigned", UnsignedReceipt)


def on_released(context: Context, tx: Transaction, event: Released) -> None:
    """Queue a new release for signing, even if there is no signing key yet."""
    if not event.old_news:
        repository = event.build.repository
        unsigned = UnsignedReceipt(id=event.receipt.id, home=event.destination.home)
        context.db.notes.put_in(tx, UNSIGNED, repository, unsigned.id, unsigned)
        if context.settings.has_signing_key:
            tx.wake(Wake(SigningKey(repository)))


async def sign_pending(context: Context, key: SigningKey, _: Messages) -> None:
    """Sign a repository's queued releases. If one fails, the others are still signed."""
    pending, failures = await context.db.notes.all(UNSIGNED, key.repository), []
    for unsigned in pending:
        try:
            await sign_release(context, key.repository, unsigned.id)
        except WheelgateError as error:
            failures.append(error)
    if failures:
        raise failures[0]


async def sign_release(context: Context, repository: str, receipt_id: str) -> None:
    """Sign a release if it is queued and a key is set. Concurrent calls are safe."""
    db = context.db
    unsigned = await db.notes.get(UNSIGNED, repository, receipt_id)
    if unsigned is None or (signer := signer_of(context.settings)) is None:
        return
    promotion = await db.promotions.get(receipt_id)
    if promotion.receipt and context.may_write(repository, promotion.store):
        await context.blocking(write_summary, signer, unsigned.home, promotion.receipt)
        await db.notes.delete(UNSIGNED, repository, receipt_id)
        log.info("receipt signed", id=receipt_id, key_id=signer.public_key.keyid)
