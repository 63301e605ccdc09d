"""What the commands and the dashboard show of an old world's records."""

import json
import re
from html.parser import HTMLParser

from tests.released import saved
from tests.released.calls import call_beside, fetch

_INLINE = {"a", "b", "code", "em", "small", "span", "strong", "td", "th", "time"}


async def command_output(world, line):
    """Its exit status, with its JSON or its lines."""
    result = await call_beside(world, line)
    text = _steady(world, result.out)
    output = json.loads(text) if "--json" in line else text.splitlines()
    return {"status": result.status, "output": output}


async def status_json(world):
    return json.loads(_steady(world, (await fetch(world, "/status.json")).text))


async def read_page(world, path):
    page = Page()
    page.feed(_steady(world, (await fetch(world, path)).text))
    return page


class Page(HTMLParser):
    """A page's text, with a line for each paragraph or row, and the end of each outside link."""

    def __init__(self):
        super().__init__()
        self.links, self._text = [], ""

    @property
    def lines(self):
        return [" ".join(line.split()) for line in self._text.split("\0") if line.strip()]

    def handle_starttag(self, tag, attrs):
        self.handle_endtag(tag)
        if tag == "a":
            self.links.append(link := dict(attrs)["href"])
            if link.startswith(saved.GITHUB):
                self._text += f"<{'/'.join(link.split('/')[-2:])}> "

    def handle_endtag(self, tag):
        self._text += " " if tag in _INLINE else "\0"

    def handle_data(self, data):
        self._text += data


def _steady(world, text):
    """Without the servers' ports, and with 0 for each id that GitHub gave after the upgrade."""
    text = saved.replace_all(text, {live: kept for kept, live in world.addresses.items()})
    last = world.saved["last_id"]
    return re.sub(r"\b2\d{10}\b", lambda found: found[0] if int(found[0]) < last else "0", text)
