"""Reading single files of a release store, directly or at its public URL, without listing it."""

from collections.abc import Iterator
from typing import Protocol
from urllib.parse import quote, urlsplit

from bot.errors import BadInput, Refused, Unavailable
from bot.index.fetch import StatusError, fetch, stream
from bot.store.base import MAX_DOCUMENT, SourceChanged
from bot.store.urls import open_store
from bot.wheels.layout import home_of


class Reader(Protocol):
    url: str

    def read(self, key: str) -> bytes | None: ...

    def chunks(self, key: str) -> Iterator[bytes]:
        """Stream a file's bytes. Raises FileNotFoundError if there is no such file."""


class StoreReader:
    def __init__(self, url: str) -> None:
        self.url, self._store = url, open_store(url)

    def read(self, key: str) -> bytes | None:
        return blob.data if (blob := self._store.read(key)) else None

    def chunks(self, key: str) -> Iterator[bytes]:
        if (info := self._store.stat(key)) is None:
            raise FileNotFoundError(key)
        try:
            yield from self._store.chunks(key, info)
        except SourceChanged:
            raise Unavailable(f"{self.url}{key} changed while it was read. Try again.") from None


class WebReader:
    def __init__(self, url: str) -> None:
        self.url = url

    def read(self, key: str) -> bytes | None:
        found = fetch(self.url + quote(key), MAX_DOCUMENT, accept="application/json, */*;q=0.1")
        if found.too_large:
            raise Refused(f"{self.url}{key} is too large for a record of wheelgate's.")
        if found.status not in (200, 404):
            raise self._error(key, found.status)
        return found.data if found.status == 200 else None

    def chunks(self, key: str) -> Iterator[bytes]:
        try:
            yield from stream(self.url + quote(key))
        except StatusError as error:
            if error.status in (403, 404, 410):
                raise FileNotFoundError(key) from None
            raise self._error(key, error.status) from None

    def _error(self, key: str, status: int) -> Exception:
        fault = f"{self.url}{key} answers {status}"
        if status in (401, 403):
            return Refused(
                f"{fault}, which does not tell whether it exists. Let the server offer _wheelgate/ "
                "and answer 404 for what it lacks, or give the store itself."
            )
        return Unavailable(f"{fault}. Try again.")


def open_reader(url: str) -> Reader:
    """Open a release store for reading, given a channel's `release` or `release_url`.

    The URL may include its placeholders, or end before the first one.
    """
    if url.startswith(("s3://", "file://")):
        return StoreReader(home_of(url))
    if not url.startswith(("http://", "https://")):
        raise BadInput(f"{url!r} is neither a store nor a URL. Give the channel's release_url.")
    check_plain(url)
    return WebReader(home_of(url))


def check_plain(url: str) -> None:
    """Raise BadInput unless a URL is plain HTTP(S), with no credentials, query or fragment.

    Such URLs are printed in messages, and paths are appended to them.
    """
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise BadInput(f"That is not a URL: {error}.") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise BadInput("Give a URL that starts with https:// and a host.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise BadInput(f"Give the URL of {parts.hostname} without a password, query or fragment.")
