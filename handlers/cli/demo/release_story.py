"""The demo's release: a branch is pushed, one cell fails a test, and another is released."""

import asyncio
import tempfile
from pathlib import Path

from bot.errors import Refused
from bot.gate.verdict import Target
from bot.index import records
from bot.policy.patterns import fill
from bot.releases.explain import tested
from bot.sandbox.pipeline import Pipeline
from handlers.cli.demo.rig import Rig, Say

REF, CHANNEL, FAILING = "release/2.14", "nightly", "gfx1151"
REQUIREMENT = "torch[device-gfx1100]"
FAILURE = {"test_linalg.py::test_matmul_bfloat16": "AssertionError: tensors are not close"}


async def release_story(rig: Rig, say: Say) -> int:
    """Play and narrate a release, from push to pip install. Returns the number of cells."""
    say(f"1. Someone pushes {REF} to acme/pytorch.")
    rig.github.repositories["acme/pytorch"].push(REF)
    await rig.settle()
    cells = [await rig.pipeline(run) for run in rig.repo.runs]
    for cell in cells:
        say(f"   dispatched: Python {cell.python} for {cell.run.inputs['families']}")

    say("\n2. The runs build, stage their wheels, and test them on each family.")
    for cell in cells:
        cell.build()
        assert cell.manifest
        say(f"   Python {cell.python}: built, {len(cell.manifest.files)} wheels staged")
    for cell in reversed(cells):
        await _test(rig, say, cell, failing=FAILING if cell is cells[-1] else None)

    say("\n3. The release has only what passed.")
    channel = rig.policy.channels[CHANNEL]
    for receipt in records.receipts(channel.destination):
        for record in receipt.cells:
            say(f"   receipt {receipt.id}: Python {record.python}, {len(record.files)} wheels")
            for target in record.targets:
                say(f"     {target.family}: {tested(target)}")

    say(f'\n4. pip install --index-url {channel.release_url} "{REQUIREMENT}"')
    for cell in cells:
        outcome = await _install(rig, channel.release_url or "", REQUIREMENT, cell.python)
        say(f"   Python {cell.python}: {outcome or 'pip finds nothing, since its run is blocked'}")
    await _known_good(rig, say, cells[-1])
    return len(cells)


async def _known_good(rig: Rig, say: Say, blocked: Pipeline) -> None:
    url = rig.policy.channels[CHANNEL].known_good_url or ""
    say(f"\n5. The blocked Python {blocked.python} build is offered for each GPU that passed.")
    say(f'   pip install --index-url {fill(url, {"family": "FAMILY"})} "torch[device-DEVICE]"')

    async def line(target: Target) -> str:
        device = rig.policy.families[target.family].devices[0]
        index = fill(url, {"family": target.family})
        outcome = await _install(rig, index, f"torch[device-{device}]", blocked.python)
        return f"   {target.family} ({target.outcome}): {outcome or 'pip finds nothing'}"

    build = await rig.context.db.builds.first(run_id=blocked.run.id)
    assert build
    assert build.verdict
    for text in await asyncio.gather(*map(line, build.verdict.cells[0].targets)):
        say(text)


async def _test(rig: Rig, say: Say, cell: Pipeline, failing: str | None) -> None:
    for family in cell.tested:
        cell.job(family)
    for family in cell.tested:
        if family == failing:
            job = cell.test(family, "failure", evidence=cell.evidence(family, FAILURE), minutes=21)
        else:
            job = cell.test(family, minutes=17)
        await rig.settle()
        say(f"   Python {cell.python}: {family} ended in {job.conclusion}")
    cell.run.finish()
    await rig.settle()
    check = next(c for c in reversed(rig.repo.checks) if c.details_url == cell.run.html_url)
    say(f"   {'✔' if check.conclusion == 'success' else '✘'} {check.name}: {check.output['title']}")


async def _install(rig: Rig, index: str, requirement: str, python: str) -> str | None:
    """Install with pip and describe the result. Returns None if the index has no match."""
    target = Path(tempfile.mkdtemp(prefix="site-packages-", dir=rig.root))
    try:
        versions = await rig.pip(index, requirement, platform="linux", python=python, target=target)
    except Refused as error:
        if "No matching distribution" not in str(error):
            raise
        return None
    return f"installed {', '.join(sorted(versions))} at {versions['torch']}"
