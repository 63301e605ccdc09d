"""The data that the commands and /status.json report of an old world's records."""

import csv
import json
import re

from tests.released import saved
from tests.released.calls import call_beside, fetch
from tests.released.growth import lost_values

PROSE = {"message", "details", "notes", "subject", "cause", "cell"}
"""The fields that hold wheelgate's own words, which may change."""


async def command_output(world, line):
    """The exit status, with the JSON or the lines of CSV."""
    result = await call_beside(world, line)
    text = _steady(world, result.out)
    output = _data(text) if "--json" in line else text.splitlines()
    return {"status": result.status, "output": output}


def lost_output(line, old, new):
    """What a command no longer reports, given two results of `command_output`."""
    if "--csv" in line:
        old, new = ({**each, "output": list(csv.DictReader(each["output"]))} for each in (old, new))
    return lost_values(old, new)


async def status_json(world):
    """As a holder of the token sees it, with each hold's actor and reason."""
    answer = await fetch(world, "/status.json", headers={"Authorization": "Bearer dummy"})
    return _data(_steady(world, answer.text))


async def open_pages(world):
    """Follow the dashboard's links, and return each page's status by its path."""
    statuses, unread = {}, {"/"}
    while unread:
        answer = await fetch(world, path := unread.pop())
        statuses[path] = answer.status
        unread |= set(re.findall(r'href="(/r/[^"?#]*)"', answer.text)) - statuses.keys()
    return statuses


async def is_found_by_search(world, receipt):
    """True if the search page finds a stored receipt by one of its files' hashes."""
    page = await fetch(world, f"/search?q={receipt['cells'][0]['files'][0]['sha256']}")
    return f"/receipts/{receipt['id']}" in page.text


def _data(text):
    return json.loads(
        text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k not in PROSE}
    )


def _steady(world, text):
    """Without the servers' ports, and with 0 for each id that GitHub gave after the upgrade."""
    text = saved.replace_all(text, {live: kept for kept, live in world.addresses.items()})
    last = world.saved["last_id"]
    return re.sub(r"\b2\d{10}\b", lambda found: found[0] if int(found[0]) < last else "0", text)
