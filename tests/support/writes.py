"""Observing each write to a store, to check their order or to stop the writer half-way."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from bot.store.directory import DirectoryStore
from bot.store.s3 import S3Store


@contextmanager
def watching_writes(after_write, *, serially=False):
    """Call `after_write` with the key of each object that is written or deleted. It may raise.

    With `serially`, parallel work runs in order, so that nothing is written after it has raised.
    """

    def watch(kind, name, keys_of):
        real = getattr(kind, name)

        def write(store, *arguments):
            result = real(store, *arguments)
            for key in keys_of(arguments):
                after_write(key)
            return result

        patch.setattr(kind, name, write)

    with pytest.MonkeyPatch.context() as patch:
        for kind in (DirectoryStore, S3Store) if after_write else ():
            watch(kind, "put", lambda arguments: [arguments[0]])
            watch(kind, "swap", lambda arguments: [arguments[0]])
            watch(kind, "copy", lambda arguments: [arguments[3]])
            watch(kind, "delete", lambda arguments: arguments[0])
        if serially:
            pool = nullcontext(SimpleNamespace(map=map))
            patch.setattr("bot.store.base.ThreadPoolExecutor", lambda *_, **__: pool)
        yield


def watched(function):
    """The function, taking the options of `watching_writes` besides its own."""

    def call(*arguments, after_write=None, serially=False, **options):
        with watching_writes(after_write, serially=serially):
            return function(*arguments, **options)

    return call
