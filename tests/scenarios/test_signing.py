"""Signed summaries, from the real server to cosign."""

import asyncio
import json
import re

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from structlog.testing import capture_logs

from bot.index.audit import audit
from bot.store.urls import open_store
from tests.support.onward import STABLE, go_on, hashes, nightly
from tests.support.policies import POLICY
from tests.support.receivers import SECRET, TOKEN, receiving
from tests.support.recovery import Outage, restart
from tests.support.servers import ServerProcess, until
from tests.support.signing import cosign, new_key, pem, run_example, statement_in, summary_of

slow = pytest.mark.slow


@pytest.fixture
def key(idle_world):
    idle_world.environ["WHEELGATE_SIGNING_KEY"] = pem(key := new_key())
    return key


def wheels(world, channel="nightly"):
    return sorted((world.stores / channel).rglob("*.whl"))


async def test_each_receipt_gets_a_summary_of_its_files(idle_world, key):
    with capture_logs() as logs:
        world = await idle_world.start(STABLE)
        await go_on(world, await nightly(world))

    for channel in ("nightly", "stable"):
        [receipt] = world.receipts(channel)
        found = statement_in(summary_of(world, receipt))
        stored = world.stores / channel / "_wheelgate" / "receipts" / f"{receipt.id}.json"
        assert {s["name"]: s["digest"]["sha256"] for s in found["subject"]} == hashes(receipt)
        assert found["predicate"]["resourceUri"] == stored.as_uri()
        assert found["predicate"]["verifier"]["id"] == f"urn:wheelgate:acme/wheels:{channel}"
        assert found["predicate"]["policy"]["digest"]["sha256"] == receipt.policy_sha256
        assert audit(world.policy.channels[channel].destination, deep=True) == []
    assert [each["event"] for each in logs].count("receipt signed") == 2
    assert pem(key).splitlines()[2] not in repr(logs)


@slow
async def test_the_docs_commands_make_a_key_and_verify_every_wheel(idle_world):
    folder = idle_world.root
    assert run_example("openssl", folder).returncode == 0
    idle_world.environ["WHEELGATE_SIGNING_KEY_FILE"] = str(folder / "wheelgate.key")
    world = await idle_world.start()
    summary, files = summary_of(world, await nightly(world)), wheels(world)

    assert len(files) > 2
    assert [cosign(folder, summary, each) for each in files] == [None] * len(files)
    (changed := folder / files[0].name).write_bytes(files[0].read_bytes() + b"\0")
    assert "no matching subject digest" in cosign(folder, summary, changed)
    assert "do not match threshold" in cosign(folder, summary, files[0], new_key())


@slow
@pytest.mark.parametrize("last_write", ["receipts/", "summaries/"])
async def test_a_summary_missing_after_a_crash_is_signed_at_the_next_start(
    idle_world, key, monkeypatch, last_write
):
    outage, world = Outage(monkeypatch), await idle_world.start()
    run = await world.new_ref()
    outage.after(last_write)
    await run.finish()
    await world.stop()
    outage.end()
    [receipt] = world.receipts()
    assert summary_of(world, receipt).exists() == (last_write == "summaries/")
    summary_of(world, receipt).unlink(missing_ok=True)

    await world.start_server()
    await world.skip(301)

    assert cosign(world.root, summary_of(world, receipt), wheels(world)[0], key) is None


@slow
async def test_promote_signs_with_no_server_running(idle_world, key):
    world = await idle_world.start()
    run = await world.fan_out(event="workflow_dispatch", actor="someone")
    await run.finish()
    await world.stop()

    status, output = await world.wheelgate("promote", run.run.id, WHEELGATE_SIGNING_KEY="junk")
    assert (status, world.released("fanout")) == (2, []), output
    status, output = await world.wheelgate("promote", run.run.id)

    assert status == 0, output
    [receipt] = world.receipts("fanout")
    assert cosign(world.root, summary_of(world, receipt), wheels(world, "fanout")[0], key) is None


@slow
async def test_a_first_key_signs_earlier_releases_as_they_were_released(world):
    first, second = await nightly(world), await nightly(world, "release/2.15")
    await world.stop()
    stored = world.stores / "nightly" / "_wheelgate" / "receipts" / f"{first.id}.json"
    stored.write_text(stored.read_text().replace(first.files[0].sha256, "0" * 64))
    world.environ["WHEELGATE_SIGNING_KEY"] = pem(new_key())
    await world.start_server()

    for each in (first, second):
        subjects = statement_in(summary_of(world, each))["subject"]
        assert {s["name"]: s["digest"]["sha256"] for s in subjects} == hashes(each)


@slow
async def test_a_recovered_receipt_is_signed_again_only_by_the_sign_command(idle_world, key):
    world = await idle_world.start()
    receipt = await nightly(world)
    summary, wheel, new = summary_of(world, receipt), wheels(world)[0], Ed25519PrivateKey.generate()
    before = json.loads(summary.read_text())
    world.environ["WHEELGATE_SIGNING_KEY"] = pem(new).replace("\n", "\\n")
    await restart(world, restored=False)
    assert json.loads(summary.read_text()) == before

    (policy := world.root / "policy.toml").write_text(world.localise(POLICY))
    status, output = await world.wheelgate("sign", receipt.id, "--policy", policy)

    assert (status, output.strip()) == (0, summary.as_uri())
    assert json.loads(summary.read_text())["payload"] == before["payload"]
    assert cosign(world.root, summary, wheel, new) is None
    assert "do not match threshold" in cosign(world.root, summary, wheel, key)


async def test_a_killed_server_signs_and_announces_on_restart_and_logs_no_secret(
    idle_world, key, postgres, bucket
):
    world, store = idle_world, open_store(f"{bucket.store}nightly/")
    world.environ["DATABASE_URL"] = postgres.new_database()
    world.configure(store=bucket.store)
    world.push_policy(re.sub("(?m)^.*_url = .*$", "", POLICY).replace("s3://wheels/", bucket.store))
    await world.start_server()
    run = await world.new_ref()
    await world.stop()
    run.cell.play()
    run.run.finish()
    async with receiving() as receivers:
        receivers.add_to(world)
        receivers.answers["hook"] = asyncio.Event()
        with ServerProcess(world.rig, WHEELGATE_LEASE_SECONDS="2") as server:
            await until(lambda: receivers.tries["hook"])
            server.kill()
            receivers.answers.clear()
            server.start()
            await until(lambda: '"announced"' in server.output)
            [receipt] = world.receipts()
            summary = await until(lambda: store.read(f"_wheelgate/summaries/{receipt.id}.json"))
            await until(lambda: store.read("_wheelgate/announced.json"))

    first, second = receivers.tries["hook"]
    assert (first, receivers.types()) == (second, ["released"])
    (fetched := world.root / "fetched.json").write_bytes(summary.data)
    wheel = world.root / receipt.files[0].name
    wheel.write_bytes(store.read(receipt.files[0].url.removeprefix(store.url)).data)
    assert cosign(world.root, fetched, wheel, key) is None
    for secret in (TOKEN, SECRET[6:], *pem(key).splitlines()[1:-1]):
        assert secret not in server.output
