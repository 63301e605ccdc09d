"""Reading a project's page in the JSON form of PEP 691."""

from contextlib import suppress
from urllib.parse import urljoin

from pydantic import Field, ValidationError

from bot.errors import Unavailable, first_problem
from bot.model import Model
from bot.wheels.pages import Link

ACCEPT = (
    "text/html, application/vnd.pypi.simple.v1+html, "
    "application/vnd.pypi.simple.v1+json;q=0.5, */*;q=0.1"
)


class _JsonMeta(Model):
    api_version: str = Field(alias="api-version", pattern=r"^1\.")


class _JsonFile(Model):
    url: str
    hashes: dict[str, str] = {}
    requires_python: str | None = Field(default=None, alias="requires-python")
    yanked: bool | str | None = False

    def link(self, page_url: str) -> Link:
        href = urljoin(page_url, self.url)
        if sha256 := self.hashes.get("sha256"):
            href = f"{href.partition('#')[0]}#sha256={sha256}"
        python = (("data-requires-python", self.requires_python),) if self.requires_python else ()
        reason = "" if self.yanked is True else self.yanked or None
        return Link(href, python).with_yank(reason)


class _JsonPage(Model):
    meta: _JsonMeta
    files: tuple[_JsonFile, ...]


def is_json(page: bytes) -> bool:
    """Detect JSON by its first character, since a bucket may serve any content type."""
    return page.lstrip().startswith(b"{")


def parse_json_page(page: bytes, url: str) -> list[Link]:
    """Parse a page into absolute links. Raises Unavailable if it does not follow PEP 691."""
    try:
        files = _JsonPage.model_validate_json(page).files
    except ValidationError as error:
        fault = first_problem(error)
        raise Unavailable(f"{url} is no page of a package index ({fault}).") from None
    links = []
    for file in files:
        with suppress(ValueError):  # No client could follow it either.
            links.append(file.link(url))
    return links
