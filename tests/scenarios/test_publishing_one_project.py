"""config/publish.yml, once a maintainer has given its check `--project`."""

import pytest

from bot.examples import example
from tests.scenarios.test_bound_for_pypi import SERVED, played
from tests.support.outlets import open_outlets
from tests.support.policies import changed


@pytest.mark.slow
async def test_pypi_gets_only_the_files_that_were_checked(idle_world, tmp_path, monkeypatch):
    text = changed(
        "--check pypi --index", "--project front --check pypi --index", example("publish.yml")
    )
    monkeypatch.setattr("tests.support.outlets.example", lambda _: text)
    world = await idle_world.start(SERVED)
    run = (await played(world)).run
    run.inputs = {"receipt": world.receipts("release")[0].id, "tag": "v1.0", "commit": "", "id": ""}

    async with open_outlets(tmp_path / "outlets") as outlets:
        failed = await outlets.publish(run, world.policy.channels["release"].release)

        assert failed is None, outlets.log
        assert list(await outlets.devpi.hashes()) == ["front-1.0-py3-none-any.whl"]
