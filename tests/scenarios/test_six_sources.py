"""What broke, for a build that is made from as many repositories as TheRock's."""

import html

import pytest

from tests.scenarios.test_what_broke import PAGE, policy
from tests.web.visits import get

pytestmark = pytest.mark.slow
SOURCES = [
    "acme/pytorch",
    "pytorch/audio",
    "pytorch/vision",
    "ROCm/triton",
    "ROCm/apex",
    "ROCm/TheRock",
]


async def night(world, commit, failures=None):
    story = await world.new_ref()
    cell = story.cell
    job = cell.build(upload=False)
    sources = dict.fromkeys(SOURCES, commit) | {"acme/pytorch": story.run.inputs["torch_sha"]}
    staged = cell.manifest.replace(commit=sources["acme/pytorch"], sources=sources)
    cell.upload(staged, at=job.completed_at)
    if failures:
        cell.test("gfx1151", "failure", evidence=cell.evidence("gfx1151", failures))
    await story.finish()
    return story


async def test_each_repository_is_compared_once(idle_world):
    world = await idle_world.start(policy("7.1"))
    [issue] = world.repo.issues.values()
    await night(world, "a" * 40)
    bad = await night(world, "b" * 40, {"test_matmul": "Boom"})
    await world.skip(600)

    for text in (bad.summary, issue.body, html.unescape((await get(world, PAGE))[1])):
        assert [text.count(f"/{name}/compare/") for name in SOURCES] == [1] * 6, text
