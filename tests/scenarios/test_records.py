"""A policy with no optional key: records say what passed, and jobs that nothing failed."""

import pytest

from bot.sandbox.pipeline import Pipeline
from bot.wheels.evidence import JUnitReport
from bot.wheels.upload import ONLY_FAMILY
from handlers.cli.demo.rig import open_rig
from tests.support.policies import adding
from tests.support.recovery import states
from tests.support.world import Story, World

BARE = """
version = 1

[workflows.wheels]
file = "release.yml"
platform = "linux"
fan_out = true

[channels.nightly]
observe = ["push"]
workflows = ["wheels"]
python = ["3.12", "3.13"]
refs = ["main"]
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
release_url = "https://wheels.example.com/nightly/"
"""
ONE_TESTED = BARE + '[[bypass]]\npython = ["3.13"]\nreason = "GPU time is short"\n'


async def start(world):
    run = world.repo.start_run("release.yml", event="push")
    terms = world.terms("nightly", "wheels")
    cells = [Pipeline(run, terms, world.clock, x, "main", [ONLY_FAMILY]) for x in ("3.12", "3.13")]
    await world.settle()
    return Story(world, run, cells)


async def end(story):
    story.run.finish()
    await story.world.settle()


def in_one_job(story, tested, conclusion="success"):
    """As cibuildwheel does it: one job, and one artifact for each kind of record."""
    job = story.run.add_job("Wheels on ubuntu").start()
    for cell in story.cells:
        cell.manifest = cell.stage().replace(check_run_id=job.id)
    proofs = [x.evidence(ONLY_FAMILY).replace(check_run_id=job.id) for x in story.cells[:tested]]
    for kind, records in ("manifest", [x.manifest for x in story.cells]), ("evidence", proofs):
        files = {f"{each.python}.json": each.to_json() for each in records}
        story.run.upload_artifact(f"wheelgate-{kind}-all", files)
    job.finish(conclusion)


def pythons(world):
    return sorted(cell.python for each in world.receipts() for cell in each.cells)


async def test_a_run_ships_whatever_its_jobs_are_called(idle_world):
    world = await idle_world.start(BARE)
    run = await start(world)
    await run.finish()

    assert run.check.conclusion == "success"
    assert await world.pip_install("torch", python="3.13") == run.torch_version


async def test_green_jobs_that_leave_no_evidence_ship_nothing(idle_world):
    world = await idle_world.start(BARE)
    run = await start(world)
    for cell in run.cells:
        cell.build()
        cell.job(ONLY_FAMILY).start().finish()
    await end(run)

    assert (run.check.conclusion, world.released()) == ("failure", [])
    assert "wheelgate test" in run.summary


@pytest.mark.parametrize(("ignored", "shipped"), [("docs", []), ("sd*", ["3.12", "3.13"])])
async def test_a_red_job_blocks_unless_it_is_ignored(idle_world, ignored, shipped):
    world = await idle_world.start(adding("workflows.wheels", f'ignore_jobs = ["{ignored}"]', BARE))
    run = await start(world)
    run.run.add_job("sdist").start().finish("failure", steps={"Build": "failure"})
    await run.finish()

    assert pythons(world) == shipped
    assert "sdist" in run.summary


async def test_a_build_that_lost_half_its_tests_needs_a_maintainer(idle_world):
    world = await idle_world.start(BARE)
    await (await start(world)).finish()
    run = await start(world)
    few = (JUnitReport(name="tests.xml", tests=205, failed=0, skipped=0),)
    run.cells[0].build()
    run.cells[0].test(ONLY_FAMILY, evidence=run.cells[0].evidence(ONLY_FAMILY).replace(reports=few))
    await run.finish()

    assert sorted(await states(world)) == ["released", "unapproved"]
    assert "ran 205 tests, against 412 at its last release" in run.summary.replace("\\", "")


@pytest.mark.parametrize(
    ("tested", "conclusion", "shipped"),
    [(2, "success", ["3.12", "3.13"]), (1, "success", []), (2, "failure", [])],
)
async def test_a_single_job_ships_only_if_it_passes_and_tests_every_python(
    idle_world, tested, conclusion, shipped
):
    world = await idle_world.start(BARE)
    run = await start(world)
    in_one_job(run, tested, conclusion)
    await end(run)

    assert pythons(world) == shipped


@pytest.mark.parametrize(
    ("conclusion", "shipped"), [("success", ["3.12", "3.13"]), ("failure", [])]
)
async def test_a_bypassed_cell_ships_with_the_tested_ones(idle_world, conclusion, shipped):
    world = await idle_world.start(adding("channels.nightly", 'scope = "cell"', ONE_TESTED))
    run = await start(world)
    for cell in run.cells:
        cell.build()
    run.cells[0].test(ONLY_FAMILY, conclusion, evidence=run.cells[0].evidence(ONLY_FAMILY))
    await end(run)

    assert pythons(world) == shipped
    reasons = {x.python: x.targets[0].bypass_reason for y in world.receipts() for x in y.cells}
    assert reasons == ({"3.12": None, "3.13": "GPU time is short"} if shipped else {})


async def test_an_unreadable_artifact_blocks_until_it_is_deleted(idle_world):
    world = await idle_world.start(BARE)
    run = await start(world)
    torn = run.run.upload_artifact("wheelgate-evidence-x", {"e.json": "{"})
    await run.finish()
    assert world.released() == []

    run.run.artifacts.remove(torn)
    run.cells[0].job(ONLY_FAMILY).rerun()
    await run.finish()

    assert pythons(world) == ["3.12", "3.13"]


async def test_a_run_is_read_again_if_enterprise_server_lists_its_artifacts_late(tmp_path):
    async with open_rig(tmp_path, prefix="/api/v3") as rig:
        world = await World(rig).start(BARE)
        run = await start(world)
        for cell in run.cells:
            cell.play()
        late, run.run.unlisted = run.run.unlisted, []
        await end(run)
        assert (len(late), world.released()) == (4, [])

        run.run.artifacts += late
        await world.skip(10)

        assert pythons(world) == ["3.12", "3.13"]
