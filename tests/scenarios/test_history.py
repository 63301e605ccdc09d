"""Recorded runs into the server, and out of it again."""

import json

import pytest

from bot.history.replay import replay
from bot.policy.cell import Cell
from bot.sandbox.clock import Clock
from handlers.cli.demo.history import history_story
from handlers.cli.demo.rig import open_rig
from tests.support.policies import adding
from tests.support.recorded import BY_CELL, HEADER, cell, read

pytestmark = pytest.mark.slow


async def test_demo_history_ships_what_passed_and_retries_nothing(tmp_path):
    rows = cell() + cell(python="3.12", gfx1151="cancelled")
    rows += cell("2026-08-15", 2, build="failure", gfx94X=None, gfx1151=None)
    rows += cell("2026-08-15", 2, "3.12", gfx94X="in_progress")
    policy, said = adding("workflows.fanout", "require_evidence = true", BY_CELL), []
    policy += '\n[[bypass]]\nfamilies = ["gfx1151"]\nreason = "No runner"\nuntil = 2026-01-31\n'

    async with open_rig(tmp_path, Clock(0)) as rig:
        played = await history_story(rig, said.append, HEADER + rows, "runs.csv", policy, "fanout")

    assert played["cells"] == 4
    assert played["promoted"] == [Cell("linux", "3.10", "release/2.14").fields]
    assert "pip resolves torch[device-gfx942]==2.14.0+20260814.1 to 2 wheels" in "".join(said)
    replayed = replay(*read(HEADER + rows, policy)).known_good
    assert played["known_good"] == [each.model_dump(mode="json") for each in replayed]
    assert [each.families for each in replayed] == [
        ("gfx1151", "gfx94X"),
        ("gfx94X",),
        ("gfx1151",),
    ]
    assert "Known-good on gfx94X" in said[-1]
    assert [(run.attempt, run.status) for run in rig.repo.runs] == [
        (1, "completed"),
        (1, "in_progress"),
    ]


async def test_history_replays_to_what_the_server_shipped(idle_world):
    world = await idle_world.start(BY_CELL)
    good = await world.fan_out()
    good.cells[1].play(failing=["gfx1151"])
    await good.finish()
    green_but_blocked = await world.fan_out()
    green_but_blocked.cells[0].build(upload=False)
    green_but_blocked.cells[1].play(only=["gfx94X"])
    green_but_blocked.cells[0].play()
    green_but_blocked.run.finish()
    await world.settle()

    status, text = await world.wheelgate("history", "--channel", "fanout", "--csv")
    result = replay(*read(text))

    assert (status, result.cells, len(world.receipts("fanout"))) == (0, 4, 1)
    assert [(each.run_id, each.python) for each in result.passed] == [(good.run.id, "3.10")]
    _, listed = await world.wheelgate("history", "--channel", "fanout", "--json")
    assert [each["verdict"] for each in json.loads(listed)["runs"]] == ["blocked", "blocked"]
    status, message = await world.wheelgate("history", "--channel", "fanuot")
    assert status == 2
    assert "Did you mean 'fanout'?" in message
