"""The small policy that most tests start from, changing one line."""

POLICY = """
version = 1

[sources.stable]
repository = "acme/pytorch"
refs = ["release/{version}"]
versions = ">=2.11"

[families.gfx94X]
devices = ["gfx942"]
runners = { linux = "linux-gfx942" }

[families.gfx1151]
devices = ["gfx1151"]
runners = { linux = "linux-gfx1151" }

[families.gfx906]
devices = ["gfx906"]
runners = { linux = "" }
bypass_tests_for_releases = true

[workflows.linux]
file = "build.yml"
platform = "linux"
build_job = "Build | py {python} | torch {ref}"
test_job = "Test | {family} | {runner} / Test PyTorch | {family}"
test_steps = ["Run smoke tests", "*Run PyTorch tests"]
packages = ["torch", "torchaudio"]
owns = ["amd-torch-device-*"]
device_extra = "device-{device}"

[workflows.linux.inputs]
families = "{families}"
tested = "{tested}"
python = "{python}"
torch_ref = "{ref}"
torch_sha = "{sha}"
build_id = "{id}"

[workflows.fanout]
file = "release.yml"
platform = "linux"
fan_out = true
build_job = "py {python} | {ref} / Build"
test_job = "py {python} | {ref} / Test | {family}"
packages = ["torch", "torchaudio"]
owns = ["amd-torch-device-*"]
device_extra = "device-{device}"

[channels.nightly]
on = ["ref"]
workflows = ["linux"]
python = ["3.12"]
sources = ["stable"]
staging = "s3://wheels/staging/"
staging_url = "https://wheels.example.com/staging/"
release = "s3://wheels/nightly/"
release_url = "https://wheels.example.com/nightly/"

[channels.fanout]
observe = ["schedule", "push", "workflow_dispatch"]
trusted_actors = ["releaser[bot]"]
workflows = ["fanout"]
python = ["3.12", "3.13"]
refs = ["release/2.14"]
staging = "s3://wheels/staging/"
release = "s3://wheels/fanout/"
release_url = "https://wheels.example.com/fanout/"
"""


def changed(old, new, policy=POLICY):
    assert old in policy
    return policy.replace(old, new)


def adding(table, lines, policy=POLICY):
    """The policy with more keys in one table, such as `channels.nightly`."""
    return changed(f"[{table}]\n", f"[{table}]\n{lines}\n", policy)


WITH_WINDOWS = (
    changed('{ linux = "linux-gfx1151" }', '{ linux = "l", windows = "w" }')
    + """
[workflows.windows]
file = "build.yml"
platform = "windows"
build_job = "Win build {family}"
test_job = "Win test {family}"
"""
)
"""One workflow file builds both platforms."""
