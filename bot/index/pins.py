"""Reading the indexes that may meet a build's pins, and the policy's rules for its wheels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bot.errors import Unavailable
from bot.gate.terms import Terms
from bot.index.fetch import fetch
from bot.policy.legs import TEST_PYTHON, values_of
from bot.policy.model import Policy, Workflow
from bot.policy.patterns import fill
from bot.store.base import MAX_DOCUMENT
from bot.wheels.contents import Contents, Need
from bot.wheels.json_pages import ACCEPT, is_json, parse_json_page
from bot.wheels.long_pages import Page

_SECONDS = 30


def contents_of(policy: Policy, workflow: Workflow) -> Contents:
    return Contents(
        packages=workflow.packages,
        owns=workflow.owns,
        device_extra=workflow.device_extra,
        devices={name: family.devices for name, family in policy.families.items()},
        keep_released=workflow.keep_released,
        external=workflow.external,
        pins_from=workflow.pins_from,
        test_pythons=values_of(workflow.test_matrix).get(TEST_PYTHON, ()),
    )


def contents_for(terms: Terms) -> Contents:
    """Return the policy's rules for a channel's wheels. Onward channels ignore `keep_released`."""
    channel, found = terms.channel, contents_of(terms.policy, terms.workflow)
    found = replace(found, pypi=channel.pypi, pypi_file_limit=channel.pypi_file_limit)
    return replace(found, keep_released=()) if channel.takes_from else found


def project_page(index_url: str, project: str) -> Page:
    """Fetch a project's page, with absolute links. Raises Unavailable if it cannot be read."""
    return read_page(f"{index_url.rstrip('/')}/{project}/")


def read_page(url: str) -> Page:
    page = fetch(url, MAX_DOCUMENT, _SECONDS, accept=ACCEPT)
    if page.status not in (200, 403, 404):  # S3 answers 403 for a key that does not exist.
        raise Unavailable(f"{url} answered {page.status}.")
    if page.too_large:
        raise Unavailable(f"{url} is larger than the limit for a page.")
    if is_json(page.data):
        return Page.of(parse_json_page(page.data, page.url))
    return Page.parse(page.data, page.url)


def fill_urls(urls: Sequence[str], values: Mapping[str, str], families: Sequence[str]) -> list[str]:
    """Fill in a build's placeholders in these URLs, once for each family, without repeats."""
    each = (fill(url, {**values, "family": family}) for url in urls for family in families)
    return list(dict.fromkeys(each))


@dataclass
class OtherIndexes:
    """A cache of other indexes' pages. An index that is down is not asked again."""

    outages: dict[str, str] = field(default_factory=dict)
    """By an index's URL, why it could not be read."""
    _pages: dict[tuple[str, str], Page] = field(default_factory=dict)

    def meet(self, need: Need, urls: Sequence[str]) -> bool:
        pages = (self.page(url, need.project) for url in urls)
        return any(need.is_met_by(page.candidates(need.requirement)) for page in pages)

    def outage(self, urls: Sequence[str]) -> str | None:
        return next(filter(None, map(self.outages.get, urls)), None)

    def page(self, url: str, project: str) -> Page:
        if (url, project) not in self._pages and url not in self.outages:
            try:
                self._pages[url, project] = project_page(url, project)
            except Unavailable as error:
                self.outages[url] = str(error).removesuffix(" Try again.")
        return self._pages.get((url, project), Page())
