"""A yank of a candidate names the final versions that were made from it."""

import pytest

from tests.scenarios.test_rewritten_release import (
    PYTHON,
    STABLE,
    final_run,
    release_in,
    verified,
    world,
)
from tests.support.candidates import approve

__all__ = ["world"]
pytestmark = [pytest.mark.scenario, pytest.mark.slow]


async def test_a_yank_of_a_candidate_names_its_final_version(world):
    source = await verified(world)
    await approve(world, await final_run(world, source))
    final = release_in(world, "stable")
    (file := world.root / "policy.toml").write_text(world.localise(STABLE.replace("3.12", PYTHON)))
    again = "yank", source.run_id, "--reason", "Wrong gradients.", "--policy", file
    advice = f"wheelgate yank {final.id}"

    status, said = await world.wheelgate("yank", source.run_id, "--reason", "Wrong gradients.")

    assert (status, advice in said) == (0, True), said
    assert advice in (await world.wheelgate(*again))[1]
    assert (await world.wheelgate("yank", final.id, "--reason", "The same."))[0] == 0
    status, said = await world.wheelgate(*again)
    assert (status, advice in said) == (0, False), said
