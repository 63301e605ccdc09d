"""An extension's policy: one run builds a version for two platforms and two CUDAs."""

from bot.gate.facts import Artifact
from bot.gate.terms import Terms
from bot.policy.load import load_policy
from bot.policy.plan import plan_cells
from tests.support import runs
from tests.support.policies import changed

TAG = "v1.2.0"
EXTENSION = """
version = 1

[sources.tags]
repository = "acme/wheels"
refs = ["v{version}"]

[families]
sm80.runners = { linux = "linux-a100" }
sm90.runners = { linux = "linux-h100", windows = "windows-h100" }

[[exclude]]
platforms = ["windows"]
matrix = { cuda = ["126"] }

[workflows.wheels]
file = "wheels.yml"
platforms = ["linux", "windows"]
fan_out = true
build_job = "{platform} cu{cuda} / Build"
test_job = "{platform} cu{cuda} / Test {family} on {any}"
require_evidence = true
packages = ["torch"]
build_minutes = 10
inputs = { id = "{id}", ref = "{ref}", matrix = "{matrix}" }

[channels.stable]
on = ["ref"]
sources = ["tags"]
ship_tags = true
workflows = ["wheels"]
python = ["3.12"]
matrix = { cuda = [126, 130], abi = ["cxx11"] }
staging = "s3://wheels/staging/"
release = "s3://wheels/stable/cu{cuda}/"
release_url = "https://wheels.example.com/stable/cu{cuda}/"
"""
FROM_TAGS = changed('on = ["ref"]', 'observe = ["push", "release", "workflow_dispatch"]', EXTENSION)
LABELS = [
    f"{platform} py3.12 {TAG} abi=cxx11 cuda={cuda}"
    for platform, cuda in (("linux", 126), ("linux", 130), ("windows", 130))
]


def terms_of(policy=EXTENSION):
    """Those of a run of the tag."""
    loaded = load_policy(policy)
    return Terms(loaded, loaded.channels["stable"], loaded.workflows["wheels"], ref=TAG)


def planned(terms):
    return plan_cells(terms.policy, terms.channel, terms.workflow.platforms, [TAG])


def staged(cell, families, minute=5) -> Artifact:
    return runs.manifest(minute, **cell.fields, families=tuple(families))


def proof(cell, family, leg=(), minute=25, **changes) -> Artifact:
    labels = cell.fields | {"axes": dict(cell.axes + leg)}
    content = runs.evidence(family, minute)
    return content.replace(evidence=content.evidence.replace(**labels | changes))


def green_run(terms):
    """By cell and family, with None for the build: its jobs and its artifacts."""
    parts = {}
    for each in planned(terms):
        cell = each.cell
        name = terms.job_name(cell, each.families[0])
        parts[cell, None] = [runs.job(name)], [staged(cell, each.families)]
        for family in each.tested:
            legs = terms.legs(family, cell)
            jobs = [runs.job(terms.job_name(cell, family, leg), start=20) for leg in legs]
            parts[cell, family] = jobs, [proof(cell, family, leg) for leg in legs]
    return parts


def facts_of(parts):
    jobs, artifacts = ([each for part in parts.values() for each in part[n]] for n in (0, 1))
    return runs.facts(jobs, artifacts)
