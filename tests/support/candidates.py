"""Release candidates as TheRock builds them: two Pythons, and a run for each platform."""

from bot.releases import approval
from bot.releases.onward.queueing import promote_onward
from bot.sandbox.pipeline import Pipeline
from tests.support.recovery import REPOSITORY, decision

REF, RC1 = "release/2.14", "2.14.0+rocm10.1.0rc1"
_BUILDS = """
fan_out = true
packages = ["torch", "torchaudio"]
owns = ["amd-torch-device-*"]
device_extra = "device-{device}"
"""
CANDIDATES = f"""
version = 1

[families.gfx94X-dcgpu]
devices = ["gfx942"]
runners = {{ linux = "linux-gfx942" }}

[families.gfx1151]
devices = ["gfx1151"]
runners = {{ linux = "linux-gfx1151", windows = "windows-gfx1151" }}

[families.gfx906]
devices = ["gfx906"]
runners = {{ linux = "" }}
bypass_tests_for_releases = true

[[bypass]]
python = ["3.10"]
reason = "The GPU tests run on 3.12."

[workflows.linux]
file = "linux.yml"
platform = "linux"
{_BUILDS}
[workflows.windows]
file = "windows.yml"
platform = "windows"
{_BUILDS}
[channels.prerelease]
observe = ["workflow_dispatch"]
workflows = ["linux", "windows"]
python = ["3.12", "3.10"]
refs = ["{REF}"]
scope = "cell"
staging = "s3://wheels/staging/"
release = "s3://wheels/prerelease/"
release_url = "https://wheels.example.com/prerelease/"
"""
VERIFIED = (
    CANDIDATES
    + """
[channels.verified]
from = "prerelease"
families = ["gfx94X-dcgpu", "gfx1151"]
test = ["gfx94X-dcgpu"]
suite_python = "3.12"
workflows = ["full"]
release = "s3://wheels/verified/"
release_url = "https://wheels.example.com/verified/"

[workflows.full]
file = "test_pytorch_wheels_full.yml"
platform = "linux"
test_job = "test / Test PyTorch Full | {family} / {config} (shard {shard}/{any})"
test_matrix = [
  { config = ["default"], shard = [1, 2, 3, 4, 5, 6] },
  { config = ["distributed"], shard = [1, 2, 3] },
  { config = ["inductor"], shard = [1, 2] },
]
ignore_jobs = ["*Quartz*"]
packages = ["torch"]
device_extra = "device-{device}"

[workflows.full.inputs]
amdgpu_family = "{families}"
package_index_url = "{index_url}"
python_version = "{python}"
torch_version = "{version}"
pytorch_git_ref = "{ref}"
pytorch_git_repo = "ROCm/pytorch"
"""
)
KNOWN = """
[[known_failure]]
tests = ["test_ops::test_known"]
python = ["3.12"]
issue = "https://example.com/issues/1"
until = 2999-01-01
"""
SHARDS = {"default": 6, "distributed": 3, "inductor": 2}


async def approve(world, run):
    """End a run, and promote it as a maintainer would."""
    run.finish()
    await world.settle()
    await approval.promote(world.context, REPOSITORY, run.id, decision(world))
    await world.settle()


async def candidate(world, platform, version=RC1, commit="c" * 40):
    """Release both Pythons of a platform to prerelease. 3.10 is not tested."""
    terms = world.terms("prerelease", platform)
    run = world.repo.start_run(terms.workflow.file, event="workflow_dispatch")
    for python in terms.channel.python:
        cell = Pipeline.of(run, terms, world.clock, terms.cell(python, REF))
        cell.version, cell.commit = version, commit
        cell.play(only=None if python != "3.10" else ())
    await approve(world, run)
    return run


async def take(world, *runs):
    for run in runs:
        await promote_onward(world.context, REPOSITORY, str(run.id), "verified", decision(world))
        await world.settle()


def suites(world):
    return [run for run in world.repo.runs if "torch_version" in run.inputs]


async def play_suite(world, run, failing=(), known=()):
    """Run the shards that have not ended, under the names that TheRock's workflow gives them."""
    build, family = await world.db.builds.first(run_id=run.id), run.inputs["amdgpu_family"]
    cell = Pipeline.of(run, build.terms(world.policy, build.day), world.clock, *build.cells)
    [cell.manifest] = build.released
    for config, count in SHARDS.items():
        for shard in range(1, count + 1):
            name = f"test / Test PyTorch Full | {family} / {config} (shard {shard}/{count})"
            job = next((x for x in run.jobs if x.name == name), None) or run.add_job(name)
            if job.status != "completed":
                job.start()
                failures = {"test_ops::test_add": "wrong"} if (config, shard) in failing else None
                leg = (("config", config), ("shard", str(shard)))
                evidence = cell.evidence(family, failures, leg).replace(check_run_id=job.id)
                if known:
                    [report] = evidence.reports
                    report = report.replace(failed=len(known), known=tuple(known))
                    evidence = evidence.replace(reports=(report,))
                cell.upload(evidence)
                job.finish("failure" if failures else "success")
                world.clock.advance(1)
    run.finish()
    await world.settle()
    await world.skip(300)


def cells_in(world, channel):
    return sorted((x.platform, x.python) for each in world.receipts(channel) for x in each.cells)
