"""Dated releases in a store, and what the store then holds."""

from datetime import timedelta

from bot.index.publish import publish
from bot.index.yanks import set_yanked
from bot.sandbox.wheels import make_wheel
from bot.wheels.contents import Contents
from tests.support.releases import NOW, blank_receipt
from tests.support.writes import watched


def staged(site, wheels, salt="", **cell):
    """A build of wheels. Each is a text of `NAME VERSION` and then what it requires, or a pair
    of that and the options of `make_wheel`."""
    dist = site.scratch / f"dist{next(site.numbers)}"
    for each in wheels:
        text, options = (each, {}) if isinstance(each, str) else each
        name, version, *requires = text.split()
        make_wheel(dist, name, version, requires=requires, salt=salt, **options)
    return site.stage(dist, **cell)


def release(
    site, day, *wheels, ref="main", more=None, contents=None, salt="", cell=None, **options
):
    """Release one cell on a day. `more` has the wheels of further cells, by ref."""
    cells = {ref: wheels, **(more or {})}
    manifests = [staged(site, each, salt, **cell or {}) for each in cells.values()]
    plan = site.prepare(*manifests, contents=contents or Contents())
    return watched(publish)(plan, dated(day, next(site.numbers), cells), **options)


def yank(site, receipt):
    return set_yanked(site.destination, receipt.id, True, actor="a", reason="Bad.", at=NOW)


def dated(day, number, refs):
    blank = blank_receipt(f"{day}-{number:08x}", 1)
    cells = tuple(blank.cells[0].replace(ref=ref) for ref in refs)
    return blank.replace(run_id=day, promoted_at=NOW + timedelta(days=day), cells=cells)


def _short(names):
    return sorted(" ".join(name.rpartition("/")[2].split("-")[:2]) for name in names)


def stored(site):
    return _short(key for key in site.release.walk("") if key.endswith(".whl"))


def listed(site):
    projects = [name for name in site.release.folders("") if name != "_wheelgate"]
    return _short(link.name for project in projects for link in site.links(project))
