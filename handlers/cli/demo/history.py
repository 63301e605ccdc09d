"""Implements `wheelgate demo --history`: replays recorded runs as webhooks to the server."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bot import words
from bot.builds import verdicts
from bot.errors import BadInput, Refused
from bot.gate.terms import Terms
from bot.history.recorded import RecordedRun, read_runs
from bot.history.replay import OfferedCell
from bot.history.report import known_good_lines
from bot.index.records import receipts
from bot.known_good import indexes, listing
from bot.known_good.model import Entry
from bot.known_good.site import Site
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.policy.patterns import fill
from bot.policy.plan import pick
from bot.policy.values import check_python, check_ref
from bot.releases import install
from bot.releases.model import PROMOTION_STATES
from bot.sandbox.history import Recording, observing
from bot.sandbox.wheels import PLATFORM_TAGS
from bot.wheels.metadata import parse_name
from bot.wheels.receipt import CellRecord
from handlers.cli.demo.rig import Rig, Say


async def history_story(
    rig: Rig, say: Say, csv_text: str, name: str, policy_text: str, channel: str
) -> dict[str, Any]:
    """Replay the runs of a CSV file through the server, and return the demo's JSON result.

    `rig` must not be started yet, and its clock must be set before the earliest run.
    """
    runs = _playable_runs(csv_text, name, policy_text, channel)
    refs = sorted({cell.ref for run in runs for cell in run.cells})
    rig.push_policy(_local_policy(rig, observing(policy_text, channel), channel, refs))
    recordings = [Recording(run, rig.terms(channel, run.workflow)) for run in runs]
    recordings.sort(key=lambda recording: recording.start)
    rig.clock.advance(recordings[0].start - rig.clock())
    await rig.start()
    say(f"Playing {words.count(len(runs), 'recorded run')} as signed webhooks.")
    cells = 0
    for recording in recordings:
        cells += await _play(rig, say, recording)

    workflows = {run.id: run.workflow for run in runs}
    found = await rig.context.blocking(receipts, rig.policy.channels[channel].destination)
    shipped = [(c, rig.terms(channel, workflows[r.run_id])) for r in found for c in r.cells]
    shipped.sort(key=lambda pair: (pair[0].platform, pair[0].ref, pair[0].python))
    for line in await asyncio.gather(*(_resolve_release(rig, *pair) for pair in shipped)):
        say(line)
    promoted = [Cell.of(record).fields for record, _ in shipped]
    known_good = await _report_known_good(rig, say, channel, runs)
    return {"cells": cells, "promoted": promoted, "known_good": known_good}


def _playable_runs(csv_text: str, name: str, policy_text: str, channel: str) -> list[RecordedRun]:
    policy = load_policy(policy_text)
    chosen = pick("channel", channel, policy.channels)
    runs = read_runs(csv_text, name, policy, chosen)
    if not runs:
        raise BadInput(f"{name} holds no runs, so there is nothing to play.")
    for run in runs:
        for cell in run.cells:
            pick("platform for the demo's wheels", cell.platform, PLATFORM_TAGS)
            check_python(cell.python)
            check_ref(cell.ref)
    return runs


def _local_policy(rig: Rig, policy_text: str, channel: str, refs: list[str]) -> str:
    """Rewrite a policy to use the demo's local stores, adding any store that the channel lacks."""
    text = rig.localise(policy_text.replace('"file://', '"s3://local'))
    chosen, root = load_policy(text).channels[channel], f"{rig.stores.as_uri()}/"
    axes = "".join(f"{{{axis}}}/" for axis in chosen.matrix)
    known_good = chosen.known_good or f"{root}demo-known-good/{axes}{{family}}/"
    stores = {
        "staging": chosen.staging or f"{root}demo-staging/",
        "release": chosen.release or f"{root}{channel}/{axes}",
        "known_good": known_good,
    }
    urls = {f"{key}_url": rig.index_url + at.removeprefix(root) for key, at in stores.items()}
    # Add the recorded refs that the policy lacks, unless every run would then have to build them.
    wanted = list(dict.fromkeys([*chosen.refs, *refs]) if chosen.scope == "cell" else chosen.refs)
    return observing(text, channel, refs=wanted, **stores, **urls)


async def _play(rig: Rig, say: Say, recording: Recording) -> int:
    """Replay one recorded run, and return how many of its cells the server judged or excluded."""
    record, db = recording.record, rig.context.db
    recording.play(rig.repo, rig.clock)
    await rig.settle()
    build = await db.builds.first(run_id=record.id)
    if build is None or build.verdict is None:
        errors = (work.error for work in await db.work.failing(at_least=1))
        raise Refused(f"The server did not judge run {record.id}. {next(errors, '')}")
    [platform] = recording.terms.workflow.platforms
    say(f"{record.night} {platform:8}{verdicts.headline(build.verdict)}")
    for promotion in await db.promotions.find(build_id=build.id):
        if promotion.state != "released":
            say(f"  {PROMOTION_STATES[promotion.state]}: {' '.join(promotion.details)}")
    judged = {cell.cell for cell in build.verdict.cells}
    return sum(cell in judged or recording.terms.excludes(cell) for cell in set(record.cells))


async def _resolve_release(rig: Rig, cell: CellRecord, terms: Terms) -> str:
    """Check that pip resolves a released cell's install command, and return a line about it."""
    family = max(cell.targets, key=lambda target: target.outcome == "passed").family
    requirement = "==".join(install.of_release(cell, terms, family)[0].label.split()[:2])
    index = fill(terms.channel.release_url or "", Cell.of(cell).values | {"family": family})
    versions = await rig.pip(index, requirement, platform=cell.platform, python=cell.python)
    return (
        f"Released {Cell.of(cell).label}: "
        f"pip resolves {requirement} to {words.count(len(versions), 'wheel')}."
    )


async def _report_known_good(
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
    resolved = await asyncio.gather(
        *(_resolve_known_good(rig, site, latest[key]) for key in sorted(latest))
    )
    for line in (*known_good_lines(cells), *resolved):
        say(line)
    return [cell.model_dump(mode="json") for cell in cells]


async def _resolve_known_good(rig: Rig, site: Site, entry: Entry) -> str:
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
