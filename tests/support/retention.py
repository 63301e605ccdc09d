"""Dated releases in a store, and a pass of retention over it with no server."""

from datetime import timedelta

from bot.index.ledger import read_yanks
from bot.index.publish import publish
from bot.retention import rules, survey
from bot.retention.removal import plan_removal, remove
from bot.sandbox.wheels import make_wheel
from bot.wheels.contents import Contents
from bot.wheels.receipt import Removal
from tests.support.releases import NOW, blank_receipt

DAYS = 30


def staged(site, wheels, salt=""):
    """A build of `NAME VERSION` texts, each followed by what it requires."""
    dist = site.scratch / f"dist{next(site.numbers)}"
    for name, version, *requires in map(str.split, wheels):
        make_wheel(dist, name, version, requires=requires, tag="py3-none-any", salt=salt)
    return site.stage(dist)


def release(site, day, *wheels, ref="main", more=None, contents=None, salt="", **options):
    """Release one cell on a day. `more` has the wheels of further cells, by ref."""
    cells = {ref: wheels, **(more or {})}
    manifests = [staged(site, each, salt) for each in cells.values()]
    plan = site.prepare(*manifests, contents=contents or Contents())
    return publish(plan, dated(day, next(site.numbers), cells), **options)


def dated(day, number, refs):
    blank = blank_receipt(f"{day}-{number:08x}", 1)
    cells = tuple(blank.cells[0].replace(ref=ref) for ref in refs)
    return blank.replace(run_id=day, promoted_at=NOW + timedelta(days=day), cells=cells)


def planned(site, day, batch=None, visited=()):
    where, now = site.destination, NOW + timedelta(days=day)
    releases = survey.summaries(where, survey.read_all(where, survey.listed_promotions(where)))
    yanked = read_yanks(site.release).yanked_receipts()
    newest = rules.newest_targets(releases, yanked)
    due = rules.due_releases(releases, now - timedelta(days=DAYS), newest, yanked)
    ids = [each.id for each in due if each.id not in visited][:batch]
    return plan_removal(where, ids, releases, newest, Removal(at=now, release_days=DAYS))


def expire(site, day, batch=None, **options):
    return remove(planned(site, day, batch), **options)


def _short(names):
    return sorted(" ".join(name.rpartition("/")[2].split("-")[:2]) for name in names)


def stored(site):
    return _short(key for key in site.release.walk("") if key.endswith(".whl"))


def listed(site):
    projects = [name for name in site.release.folders("") if name != "_wheelgate"]
    return _short(link.name for project in projects for link in site.links(project))
