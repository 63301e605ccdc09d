"""A pull request whose tests leave no evidence."""

from bot.policy.load import DEFAULT_PATH
from tests.support.policies import adding
from tests.support.pulls import PRESUBMIT, open_pull, started
from tests.web.visits import get


async def test_a_pass_without_evidence_says_so_and_review_warns_of_a_stricter_policy(idle_world):
    world = await started(idle_world)
    pull = await open_pull(world)
    [run] = pull.runs
    cell = await world.pipeline(run)
    cell.build()
    for family in cell.tested:
        cell.job(family).start().finish("success", steps=cell.steps("success"))
    run.finish()
    await world.settle()

    assert pull.check.conclusion == "success"
    assert "No evidence of what they tested was required" in pull.check.output["summary"]
    assert "Judged by its jobs alone" in (await get(world, f"/r/acme/wheels/runs/{run.id}"))[1]

    stricter = world.localise(adding("workflows.presubmit", "min_tests = 1", PRESUBMIT))
    change = await open_pull(world, {DEFAULT_PATH: stricter})

    review = world.repo.check("wheelgate policy", change.sha)
    assert review.output["title"] == "New blockers in 2 channels"
