"""A nightly of 260 jobs: 20 cells, each with one build and 12 tested families."""

from bot.sandbox.pipeline import Pipeline

FAMILIES = [f"gfx{900 + number}" for number in range(12)]


def nightly_policy(refs=4):
    """Five Pythons for each ref."""
    families = "".join(
        f'[families.{name}]\ndevices = ["{name}"]\nrunners = {{ linux = "linux-{name}" }}\n'
        for name in FAMILIES
    )
    return f"""
version = 1
{families}
[workflows.linux]
file = "release.yml"
platform = "linux"
fan_out = true
build_job = "py {{python}} | {{ref}} / Build"
test_job = "py {{python}} | {{ref}} / Test | {{family}}"
test_steps = ["Run PyTorch tests"]
packages = ["torch"]
owns = ["amd-torch-device-*"]
device_extra = "device-{{device}}"

[channels.nightly]
observe = ["schedule"]
workflows = ["linux"]
python = ["3.10", "3.11", "3.12", "3.13", "3.14"]
refs = {[f"release/2.{10 + number}" for number in range(refs)]}
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
release_url = "https://wheels.example.com/nightly/"
"""


def start_nightly(rig):
    """A scheduled run with no job yet, as its cells."""
    terms = rig.terms("nightly", "linux")
    run = rig.repo.start_run("release.yml", event="schedule")
    return [
        Pipeline(run, terms, rig.clock, python, ref, FAMILIES)
        for ref in terms.channel.refs
        for python in terms.channel.python
    ]
