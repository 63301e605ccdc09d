"""The steps of docs/adopting.md for a bad night: on S3, with a generator that knows no yank."""

import re
from collections import defaultdict
from urllib.parse import quote

import pytest

from bot.errors import WheelgateError
from bot.examples import example
from bot.sandbox.pipeline import Pipeline
from tests.support.examples import assume, commands, iam
from tests.support.world import Story

pytestmark = pytest.mark.slow

TITLE = "Multi-Arch Release Linux PyTorch Wheels (all, nightly, 10.1)"


def generate_pages(minio, bucket):
    """Write a page for each folder that holds wheels, wherever it lies."""
    folders = defaultdict(list)
    for each in minio.client.list_objects_v2(Bucket=bucket.name)["Contents"]:
        folder, _, name = each["Key"].rpartition("/")
        if name.endswith(".whl"):
            folders[folder].append(f'<a href="{quote(name)}">{name}</a>')
    for folder, links in folders.items():
        page = {"Body": "".join(links).encode(), "ContentType": "text/html"}
        minio.client.put_object(Bucket=bucket.name, Key=f"{folder}/", **page)


async def test_a_yank_and_regenerated_pages_restore_the_previous_nightly(
    idle_world, minio, bucket, monkeypatch
):
    world, release = idle_world, minio.new_bucket()
    own = '[channels.nightly]\ntrusted_actors = ["starter"]\nfamilies = ["gfx1151"]'
    policy = re.sub(r"(?m)^known_good.*\n", "", example("therock.toml"))
    policy = world.localise(policy.replace("[channels.nightly]", own))
    for key, value in {
        "staging": f"{bucket.store}staging/nightly/",
        "staging_url": f"{bucket.url}staging/nightly/",
        "release": f"{release.store}nightly/",
        "release_url": f"{release.url}nightly/",
    }.items():
        policy = re.sub(rf"(?m)^{key} = .*", f'{key} = "{value}"', policy, count=1)
    stores = [world.stores.as_uri(), bucket.store, release.store]
    world.configure(store='", "'.join(stores))
    world.push_policy(policy)
    await world.start_server()

    async def generate():
        generate_pages(minio, release)
        await world.skip(600)

    async def night():
        terms = world.terms("nightly", "linux-fanout")
        run = world.repo.start_run(
            terms.workflow.file, event="workflow_dispatch", actor="starter", title=TITLE
        )
        cells = [terms.cell(python, "release/2.13") for python in ("3.12", "3.13")]
        story = Story(world, run, [Pipeline.of(run, terms, world.clock, each) for each in cells])
        story.cells[0].play()
        story.cells[1].build()
        run.finish()
        await world.settle()
        await generate()
        return story

    async def installed(pin=""):
        wanted = f"torch[device-gfx1151]{pin}"
        return {await world.pip_install(wanted, python=python) for python in ("3.12", "3.13")}

    good, bad = await night(), await night()
    assert await installed() == {bad.torch_version}

    [yank] = commands("adopting.md", "yank")
    role = iam("bot", release)
    role["Statement"] += iam("retention", release)["Statement"]
    with monkeypatch.context() as patch:
        assume(patch, minio, role)
        status, said = await world.wheelgate(*(x.replace("4711", str(bad.run.id)) for x in yank))
    assert status == 0, said
    with pytest.raises(WheelgateError, match="404"):
        await installed()

    await generate()
    assert await installed() == {good.torch_version}
    with pytest.raises(WheelgateError):
        await installed(f"=={bad.torch_version}")

    await night()
    assert await installed() == {good.torch_version}

    status, said = await world.wheelgate("unyank", bad.run.id)
    assert status == 0, said
    await generate()
    assert await installed() == {bad.torch_version}
