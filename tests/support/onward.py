"""A stable channel that takes nightlies, and the run that tests them for it."""

from bot.releases.onward.queueing import promote_onward
from bot.sandbox.pipeline import Pipeline
from tests.support.policies import POLICY, adding
from tests.support.recovery import REPOSITORY, decision
from tests.support.world import Story

STABLE = f"""{POLICY}
[channels.stable]
from = "nightly"
families = ["gfx94X", "gfx1151"]
layout = "flat"
release = "s3://wheels/stable/"
release_url = "https://wheels.example.com/stable/"
"""
WITH_SUITE = (
    adding("channels.stable", 'workflows = ["full"]\ntest = ["gfx94X"]', STABLE)
    + """
[workflows.full]
file = "full.yml"
platform = "linux"
test_job = "Full {family} (shard {shard}/2)"
test_matrix = { shard = [1, 2] }
require_evidence = true
packages = ["torch"]
inputs = { id = "{id}", index = "{index_url}", version = "{version}", receipt = "{receipt}" }
"""
)


async def nightly(world, ref="release/2.14"):
    """Release a build, and return its receipt."""
    await (await world.new_ref(ref)).finish()
    return world.receipts()[-1]


async def go_on(world, receipt, to="stable"):
    [promotion] = await promote_onward(world.context, REPOSITORY, receipt.id, to, decision(world))
    await world.settle()
    return await world.db.promotions.get(promotion.id)


class SuitePipeline(Pipeline):
    """Its test jobs need no build, and install the released files."""

    def job(self, family=None, leg=()):
        name = self.terms.job_name(self.cell, family, leg)
        return next((j for j in self.run.jobs if j.name == name), None) or self.run.add_job(name)

    def play(self, failing=(), only=None):
        for family in self.tested:
            for leg in self.terms.legs(family, self.cell):
                if self.job(family, leg).status != "completed":
                    self.test(family, "failure" if family in failing else "success", leg=leg)


async def suite_story(world, run=None):
    """The story of a run that tests a release, by default the latest run."""
    run = run or world.repo.runs[-1]
    build = await world.db.builds.first(run_id=run.id)
    terms, cells = build.terms(world.policy, build.day), []
    for manifest, cell in zip(build.released, build.cells, strict=True):
        cells.append(SuitePipeline.of(run, terms, world.clock, cell))
        cells[-1].manifest = manifest
    return Story(world, run, cells)


def hashes(receipt):
    return {file.name: file.sha256 for file in receipt.files}


def on_bucket(bucket, policy):
    policy = policy.replace("s3://wheels/", bucket.store)
    return policy.replace("https://wheels.example.com/", bucket.url)


async def start_on_bucket(world, bucket, policy):
    world.configure(store=bucket.store)
    world.push_policy(on_bucket(bucket, policy))
    return await world.start_server()


def for_stable(receipt):
    """The hashes of a nightly's files that stable takes. It does not name gfx906."""
    return {name: sha256 for name, sha256 in hashes(receipt).items() if "gfx906" not in name}
