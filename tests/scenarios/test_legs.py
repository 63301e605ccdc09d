"""Targets of several jobs, and what their evidence proves."""

import json

import aiohttp

from tests.support.legs import SHARDS, leg
from tests.support.policies import adding
from tests.support.simulation import break_runner

PROVEN = adding("workflows.linux", "require_evidence = true", SHARDS)


async def test_a_red_shard_holds_the_cell_and_is_retried_alone(idle_world, tmp_path):
    world = await idle_world.start(PROVEN)
    run = await world.new_ref()
    run.cell.build()
    run.cell.test("gfx1151", "failure", leg=leg(shard=2))
    await run.finish()

    assert (run.check.conclusion, world.released()) == ("failure", [])
    assert "1 of its 6 legs: shard=2." in run.summary
    [row] = [line for line in run.summary.splitlines() if line.startswith("| `linux")]
    assert ("passed, 6 legs" in row, "failed, 5 of 6 legs passed" in row) == (True, True)

    await run.press("Retry failed")
    again = [job.name for job in run.run.jobs if job.status == "queued"]
    await run.finish()

    assert again == ["Full | gfx1151 / default (shard 2/6)"]
    [receipt] = world.receipts()
    target = receipt.cells[0].targets[1]
    assert ([len(each.executions) for each in target.legs], target.tests) == (
        [1, 2, 1, 1, 1, 1],
        6 * 412,
    )
    async with aiohttp.request(
        "GET", f"{world.server.url}/r/acme/wheels/runs/{run.run.id}"
    ) as page:
        assert "passed on try 2, 6 legs" in await page.text()
    rows = (await world.wheelgate("history", "--channel", "nightly", "--csv"))[1]
    (tmp_path / "runs.csv").write_text(rows)
    (tmp_path / "policy.toml").write_text(PROVEN)
    flags = ("--policy", tmp_path / "policy.toml", "--channel", "nightly", "--json")
    replayed = json.loads((await world.wheelgate("replay", tmp_path / "runs.csv", *flags))[1])
    assert (len(rows.splitlines()), len(replayed["passed"])) == (4, 1)


async def test_a_receipt_says_file_by_file_who_installed_it_and_what_was_not_proven(
    idle_world, wheelgate, tmp_path
):
    world = await idle_world.start(adding("workflows.linux", 'ignore_jobs = ["Benchmarks"]'))

    def proof(family, device):
        whole = run.cell.evidence(family)
        own = [e for e in whole.installed if e.project == "torch" or device in e.project]
        return whole.replace(installed=tuple(own))

    run = await world.new_ref()
    run.cell.build()
    run.cell.test("gfx94X", evidence=proof("gfx94X", "gfx94"))
    run.cell.test("gfx1151", evidence=proof("gfx1151", "gfx94"))
    run.run.add_job("Benchmarks").finish("failure")
    await run.finish()
    assert (
        world.released(),
        "did not install amd_torch_device_gfx115" in run.summary.replace("\\", ""),
    ) == ([], True)

    run.cell.job("gfx1151").rerun()
    run.cell.test("gfx1151", evidence=proof("gfx1151", "gfx115"))
    await run.finish()

    [receipt] = world.receipts()
    by = {file.name.partition("-")[0]: file.installed_by for file in receipt.cells[0].files}
    assert (by["torch"], by["amd_torch_device_gfx1151"]) == (("gfx94X", "gfx1151"), ("gfx1151",))
    assert (by["torchaudio"], by["amd_torch_device_gfx906"]) == ((), ())
    for words in ("No test installed torchaudio", "'Benchmarks'"):
        assert (run.summary.count(words), " ".join(receipt.warnings).count(words)) == (1, 1)
    (policy := tmp_path / "policy.toml").write_text(world.localise(adding("channels.nightly", "")))
    told = {
        name.partition("-")[0]: wheelgate("why", name, "--policy", policy).out
        for name in world.released()
    }
    assert "Installed by the tests of gfx94X, gfx1151." in told["torch"]
    assert "No test installed it." in told["torchaudio"]


async def test_a_rerun_of_a_lost_runner_does_not_erase_a_parallel_jobs_failures(idle_world):
    world = await idle_world.start(adding("workflows.linux", "require_evidence = true"))
    run = await world.new_ref()
    run.cell.build()
    named, other = run.cell.job("gfx1151").start(), run.run.add_job("Distributed").start()
    failed = run.cell.evidence("gfx1151", {"test_ops::test_conv": "wrong result"})
    run.cell.upload(failed.replace(check_run_id=other.id))
    other.finish("success")
    world.clock.advance(2)
    break_runner(named, "lost")
    await run.finish()

    run.run.rerun_failed()
    world.clock.advance(5)
    await run.finish()

    assert (run.check.conclusion, world.released()) == ("failure", [])
    assert "2 different evidence records of gfx1151" in run.summary
