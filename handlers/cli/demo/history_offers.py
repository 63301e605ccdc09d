"""Reports the known-good indexes after `demo --history`, and checks each with pip."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bot import words
from bot.errors import Refused
from bot.history.recorded import RecordedRun
from bot.history.replay import OfferedCell
from bot.history.report import known_good_lines
from bot.known_good import indexes, listing
from bot.known_good.model import Entry
from bot.known_good.site import Site
from bot.policy.cell import Cell
from bot.policy.patterns import fill
from bot.wheels.metadata import parse_name
from handlers.cli.demo.rig import Rig, Say


async def offers_story(
    rig: Rig, say: Say, channel: str, runs: Sequence[RecordedRun]
) -> list[dict[str, Any]]:
    """Print the builds in the known-good indexes, and return them in `replay --json` format."""
    site, nights = Site(rig.policy, channel), {run.id: run.night for run in runs}
    stored = await rig.context.blocking(indexes.read_all, site)
    entries = listing.by_age(e for index in stored.values() for e in listing.listed(index))
    families: dict[tuple[int, Cell], list[str]] = defaultdict(list)
    for entry in reversed(entries):
        families[entry.run_id, entry.cell].append(entry.family)
    cells = [
        OfferedCell(night=nights[run], run_id=run, families=tuple(sorted(names)), **cell.fields)
        for (run, cell), names in families.items()
    ]
    cells.sort(key=lambda cell: (cell.night, cell.run_id, cell.label))
    latest = {(site.index(entry), entry.platform): entry for entry in reversed(entries)}
    resolved = await asyncio.gather(*(_resolve(rig, site, latest[key]) for key in sorted(latest)))
    for line in (*known_good_lines(cells), *resolved):
        say(line)
    return [cell.model_dump(mode="json") for cell in cells]


async def _resolve(rig: Rig, site: Site, entry: Entry) -> str:
    """Check that pip picks a known-good build when given its version without `+local`."""
    host = parse_name(entry.files[0].name)
    assert host
    extra = site.policy.workflows[entry.workflow].device_extra
    family = site.policy.families.get(entry.family)
    devices = family.devices if family else ()
    extras = f"[{fill(extra, {'device': devices[0]})}]" if extra and devices else ""
    requirement = f"{host.project}{extras}=={host.version.public}"
    index = site.index_url(entry)
    versions = await rig.pip(index, requirement, platform=entry.platform, python=entry.python)
    if versions[host.project] != str(host.version):
        raise Refused(f"{index} gave pip {versions[host.project]}, and not {host.version}.")
    return (
        f"Known-good on {entry.family}, {entry.label}: "
        f"pip resolves {requirement} to {host.version}, in {words.count(len(versions), 'wheel')}."
    )
