"""Artifacts are read within limits, and what cannot be read says why."""

import aiohttp
import pytest

from bot.files import MIB
from bot.github.app import App
from bot.github.artifacts import read_new
from bot.sandbox import GitHub
from tests.support.runs import manifest

GOOD = manifest().manifest.to_json()


async def read(content, *, expired=False):
    async with GitHub() as github, aiohttp.ClientSession() as session:
        run = github.add_repository("acme/wheels").start_run("build.yml")
        run.upload_artifact("test-reports", {"junit.xml": "not ours"})
        uploaded = run.upload_artifact("wheelgate-manifest-1", content)
        if expired:
            uploaded.expire()
        app = App(session, github.url, str(github.app_id), github.private_key)
        return await read_new(await app.repository("acme/wheels", shadow=True), run.id, ())


@pytest.mark.parametrize(
    "content", [{"out/manifest.json": GOOD}, GOOD.encode()], ids=["zip", "raw"]
)
async def test_a_manifest_is_read_zipped_or_as_it_is(content):
    assert [artifact.manifest.to_json() for artifact in await read(content)] == [GOOD]


async def test_an_artifact_may_hold_several_records():
    pythons = ["3.11", "3.12", "3.13"]

    found = await read({f"{x}.json": manifest(python=x).manifest.to_json() for x in pythons})

    assert [artifact.manifest.python for artifact in found] == pythons


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param({"m.json": " " * 64 * MIB}, "larger than the limit", id="bomb"),
        pytest.param(b" " * 5 * MIB, "larger than the limit", id="large"),
        pytest.param({f"{n}.json": GOOD for n in range(257)}, "holds 257 files", id="many"),
        pytest.param({f"{n}.json": GOOD + " " * MIB for n in range(5)}, "larger", id="in sum"),
        pytest.param({"m.json": GOOD, "notes.txt": "hello"}, "in 'notes.txt'", id="mixed"),
        pytest.param(b"PK\x03\x04 cut short", "not a valid zip", id="torn"),
        pytest.param({"m.json": "{"}, "Invalid JSON", id="json"),
        pytest.param({"m.json": GOOD.replace('ion": 1', 'ion": 2')}, "schema_version", id="newer"),
    ],
)
async def test_an_unreadable_artifact_names_the_cause(content, words):
    [artifact] = await read(content)

    assert artifact.manifest is None
    assert words in artifact.error


async def test_an_expired_artifact_is_unreadable():
    assert "expired" in (await read({"m.json": GOOD}, expired=True))[0].error
