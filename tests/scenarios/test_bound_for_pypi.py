"""The App checks PyPI's rules before a release, and takes shared files from one job."""

from functools import partial

import pytest

from bot.index.staging import stage
from bot.sandbox.wheels import make_sdist, make_wheel
from tests.support.last_job import POLICY, wheel

SERVED = POLICY.replace("packages", 'owns = ["front"]\npackages') + (
    'observe = ["schedule"]\nrefs = ["main"]\npypi = ["example"]\n'
    'staging = "s3://wheels/staging/"\nrelease = "s3://wheels/release/"\n'
    'release_url = "https://wheels.example.com/release/"\n'
)


async def played(world, *, shared_to=None, **changes):
    """One job shares a pure wheel and an sdist, and each cell builds a wheel that needs it."""
    story = await world.fan_out("release", "wheels")
    job, dist = story.run.add_job("pure").start(), world.root / "pure"
    make_wheel(dist, "front", "1.0")
    make_sdist(dist, "example", "1.0")
    [shared] = stage(
        dist,
        shared_to or world.policy.channels["release"].staging,
        **{"platform": "any", "pythons": ["any"], "families": ["wheels"], "sdists": True},
        **{"repository": "acme/wheels", "run_id": story.run.id, "run_attempt": 1, "ref": "main"},
    )
    story.cells[0].upload(shared.replace(check_run_id=job.id))
    job.finish()
    for cell in story.cells:
        make = partial(wheel, python=cell.python, requires=["front==1.0"], **changes)
        cell.stage = partial(cell.stage_from, make)
    await story.finish()
    return story


async def test_shared_files_are_staged_once_and_each_project_is_fetched_apart(
    idle_world, wheelgate
):
    world = await idle_world.start(SERVED)
    await played(world)
    [receipt], store = world.receipts("release"), world.policy.channels["release"].release

    def fetch(name, *more):
        to = world.root / name
        done = wheelgate("fetch", receipt.id, "--from", store, "--to", to, "--project", name, *more)
        return done, sorted(path.name.partition("-cp")[0] for path in to.glob("*"))

    assert len(list((world.stores / "staging").rglob("front-*.whl"))) == 1
    assert [len(cell.files) for cell in receipt.cells] == [3, 3]
    assert fetch("Front")[1] == ["front-1.0-py3-none-any.whl"]
    assert fetch("example", "--check=pypi")[1] == ["example-1.0"] * 2 + ["example-1.0.tar.gz"]
    assert "Did you mean 'front'?" in fetch("frnt")[0].err


@pytest.mark.parametrize("fault", ["auditwheel repair", "is not this run"])
async def test_a_build_refused_by_the_pypi_checks_releases_no_file(idle_world, fault):
    world = await idle_world.start(SERVED)
    if "audit" in fault:
        story = await played(world, platform="linux_x86_64")
    else:
        story = await played(world, shared_to=(world.stores / "elsewhere").as_uri())

    assert (world.released("release"), story.check.conclusion) == ([], "failure")
    assert fault in story.summary
