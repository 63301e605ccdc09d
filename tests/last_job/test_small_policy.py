"""`plan`, and the check for cells that can never pass, on a channel that names no refs."""

from datetime import date

from bot.policy.dead_ends import dead_ends
from bot.policy.load import load_policy
from tests.support.last_job import POLICY


def test_plan_asks_for_a_tag(wheelgate, tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    plan = ["plan", "--policy", policy, "--channel=release"]

    assert "builds any tag. Name one with --ref" in wheelgate(*plan).err
    assert "1 run, 2 cells" in wheelgate(*plan, "--ref=v1").out


def test_cells_that_can_never_pass_are_found():
    policy = load_policy(POLICY + '[families]\nsm80.runners = { linux = "" }\n')

    assert {len(each.labels) for each in dead_ends(policy, "release", date(2027, 1, 1))} == {2}
