"""Opening a store by its URL."""

from bot.errors import BadInput
from bot.store.base import Store
from bot.store.directory import DirectoryStore


def open_store(url: str) -> Store:
    url = url if url.endswith("/") else url + "/"
    if url.startswith("file://"):
        return DirectoryStore(url)
    if url.startswith("s3://"):
        from bot.store.s3 import S3Store  # boto3 is slow to import.

        return S3Store(url)
    raise BadInput(f"{url!r} is not a store. Give s3://BUCKET/PREFIX/ or file:///DIRECTORY/.")
