"""A yank of a candidate names the final versions that were made from it."""

import pytest

from bot.releases.yanks import hold_for_fetch
from tests.scenarios.test_rewritten_release import final_run, release_in, verified, world
from tests.support.candidates import approve

__all__ = ["world"]
pytestmark = [pytest.mark.scenario, pytest.mark.slow]


async def test_a_yank_of_a_candidate_names_its_final_version(world):
    source = await verified(world)
    await approve(world, await final_run(world, source))
    final, candidate = release_in(world, "stable"), release_in(world, "prerelease")
    advice = f"wheelgate yank {final.id}"

    status, said = await world.wheelgate("yank", source.run_id, "--reason", "Wrong gradients.")

    assert (status, advice in said) == (0, True), said
    assert advice in " ".join(hold_for_fetch(world.policy, [candidate]))
    assert (await world.wheelgate("yank", final.id, "--reason", "The same."))[0] == 0
    assert advice not in " ".join(hold_for_fetch(world.policy, [candidate]))
