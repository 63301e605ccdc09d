"""A client for the routes below /repos/OWNER/NAME. In shadow mode it refuses to write."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from bot.github.client import Client
from bot.github.errors import Shadowed, suppress_status


@dataclass(frozen=True)
class Repository:
    api: Client
    name: str
    shadow: bool = False

    def url(self, path: str = "", **query: str | int) -> str:
        url = f"/repos/{self.name}/{quote(path)}".removesuffix("/")
        return f"{url}?{urlencode(query)}" if query else url

    async def get(self, path: str = "", **query: str | int) -> Any:
        return await self.api.getitem(self.url(path, **query))

    async def find(self, path: str, **query: str | int) -> Any:
        """Like `get`, but return None for a 404."""
        with suppress_status(404):
            return await self.get(path, **query)
        return None

    async def list(self, path: str, key: str | None = None, **query: str | int) -> list[Any]:
        """Return the items of all pages. If a page is an object, `key` names its list of items."""
        pages = await self.api.all_pages(self.url(path, **query))
        return [item for page in pages for item in (page[key] if key else page)]

    async def post(self, path: str, body: Any = b"") -> Any:
        return await self.api.post(self._writable(path), data=body)

    async def patch(self, path: str, body: Any) -> Any:
        return await self.api.patch(self._writable(path), data=body)

    async def delete(self, path: str) -> None:
        await self.api.delete(self._writable(path))

    def _writable(self, path: str) -> str:
        if self.shadow:
            raise Shadowed(f"{self.name} is in shadow mode, so nothing is written to it.")
        return self.url(path)
