"""A nightly of 260 jobs: 20 cells, each with one build and 12 tested families."""

from bot.sandbox.pipeline import Pipeline
from bot.wheels.manifest import StagedFile
from tests.support.runs import evidence, installed, manifest

FAMILIES = [f"gfx{900 + number}" for number in range(12)]
DEPENDENCIES = 40
"""The other packages that a test job has installed."""
_OTHERS = [
    installed(project=f"dep{n}", filename=f"dep{n}-2.14.0-py3-none-any.whl", sha256="b" * 64)
    for n in range(DEPENDENCIES)
]
_PATTERNS = """
build_job = "py {python} | {ref} / Build"
test_job = "py {python} | {ref} / Test | {family}"
"""


def nightly_policy(refs=4, *, patterns=True):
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
{_PATTERNS if patterns else ""}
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


def cell_artifacts(python, ref):
    """A manifest of 13 wheels, and then the evidence of each family."""
    tag, version = f"cp{python.replace('.', '')}", f"{ref.partition('/')[2]}.0"
    projects = ["torch", *(f"amd-torch-device-{family}" for family in FAMILIES)]
    names = {p: f"{p.replace('-', '_')}-{version}-{tag}-{tag}-linux_x86_64.whl" for p in projects}
    files = [StagedFile(name=name, size=1, sha256="a" * 64, etag="e") for name in names.values()]
    cell = {"python": python, "ref": ref}
    yield manifest(**cell, families=tuple(FAMILIES), files=tuple(files))
    for family in FAMILIES:
        own = ("torch", f"amd-torch-device-{family}")
        staged = [installed(project=p, version=version, filename=names[p]) for p in own]
        yield evidence(family, **cell, installed=(*staged, *_OTHERS))


def start_nightly(rig):
    """A scheduled run with no job yet, as its cells."""
    terms = rig.terms("nightly", "linux")
    run = rig.repo.start_run("release.yml", event="schedule")
    return [
        Pipeline(run, terms, rig.clock, python, ref, FAMILIES)
        for ref in terms.channel.refs
        for python in terms.channel.python
    ]
