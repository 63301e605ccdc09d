"""A remote object as a seekable file, so that zipfile fetches only what it reads."""

import io
from collections.abc import Callable

from bot.files import MIB
from bot.store.base import MAX_DOCUMENT

_WINDOW = 64 * 1024


class RangeFile(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        """Read through `fetch(start, end)`, which returns the bytes from `start` up to `end`."""
        self._size, self._fetch = size, fetch
        self._position = self._start = 0
        self._window = b""

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if end <= start:
            return b""
        if end - start > MAX_DOCUMENT:
            raise ValueError(f"its table of contents is larger than {MAX_DOCUMENT // MIB} MiB")
        if start < self._start or end > self._start + len(self._window):
            # An archive is read from its end, and METADATA usually lies close to it.
            self._start = max(0, min(start, self._size - _WINDOW))
            self._window = self._fetch(self._start, min(self._size, max(end, start + _WINDOW)))
        self._position = end
        return self._window[start - self._start : end - self._start]
