"""Files are copied while their tests run. Nobody can read them, and no upload stays open."""

import asyncio
import hashlib
import threading
from collections import Counter
from contextlib import suppress

import pytest

from bot.builds.dispatch import cancel_build
from bot.index import staged
from bot.index.audit import audit
from bot.releases import holds, preparing
from bot.settings import Settings
from bot.store import aws
from bot.store.urls import open_store
from bot.wheels.metadata import project_of
from bot.work.context import open_database
from bot.work.keys import READ, RunKey, StagedKey
from bot.work.queue import Wake
from tests.benchmarks.slow_proxy import delaying
from tests.support.examples import assume, iam
from tests.support.policies import adding
from tests.support.recovery import ONE_STORE, REPOSITORY, back_up, decision, hold, restart, states
from tests.support.servers import ServerProcess, until

MINUTES_OF_TESTS = 20
slow = pytest.mark.slow


def key_of(file):
    return f"{project_of(file.name)}/{file.name}"


def keys_of(manifest):
    return sorted(f"nightly/{key_of(file)}" for file in manifest.files)


class Stores:
    """A world on MinIO, whose server has only the shipped rights, and the calls that it makes."""

    def __init__(self, world, minio, bucket):
        self.world, self.minio, self.bucket, self.calls = world, minio, bucket, Counter()
        self.release = open_store(f"{bucket.store}nightly/")

    def push(self, policy):
        policy = policy.replace("s3://wheels/", self.bucket.store)
        self.world.push_policy(policy.replace("https://wheels.example.com/", self.bucket.url))

    async def start(self, policy=ONE_STORE, **options):
        self.world.configure(store=self.bucket.store, **options)
        self.push(policy)
        return await self.world.start_server()

    async def build(self, run):
        for cell in run.cells:
            cell.build()
            cell.job("gfx1151").start()
        await self.world.skip(MINUTES_OF_TESTS * 60)
        return run

    async def copied_run(self):
        run = await self.build(await self.world.new_ref())
        assert self.open == keys_of(run.cell.manifest)
        return run

    @property
    def open(self):
        return sorted(self.minio.open_uploads(self.bucket))

    def uploads(self):
        """This bucket's open uploads. MinIO lists those of every bucket."""
        client, name, found = self.minio.client, self.bucket.name, []
        for each in client.list_multipart_uploads(Bucket=name)["Uploads"]:
            upload = {"Bucket": name, "Key": each["Key"], "UploadId": each["UploadId"]}
            with suppress(client.exceptions.NoSuchUpload):
                client.list_parts(**upload)
                found.append(upload)
        return found

    def assert_released(self, *manifests):
        for file in (file for manifest in manifests for file in manifest.files):
            assert hashlib.sha256(self.release.read(key_of(file)).data).hexdigest() == file.sha256
        assert audit(self.world.policy.channels["nightly"].destination, deep=True) == []
        assert self.open == []


@pytest.fixture
def stores(idle_world, minio, bucket, monkeypatch):
    rights = [each for name in ("bot", "build", "pulls") for each in iam(name, bucket)["Statement"]]
    rights = [{k: v for k, v in each.items() if k != "Sid"} for each in rights]
    assume(monkeypatch, minio, iam("bot", bucket) | {"Statement": rights})
    stores = Stores(idle_world, minio, bucket)

    def count(model, params, **_):
        if "/doctor/" not in params.get("Key", ""):
            stores.calls[model.name] += 1

    aws.client("s3").meta.events.register("before-parameter-build.s3", count)
    return stores


@slow
async def test_copying_starts_at_the_builds_end_with_no_timer(stores):
    world = await stores.start()
    run = await world.new_ref()
    run.cell.job().start()
    await world.settle()

    run.cell.build()
    await world.settle()

    assert stores.open == keys_of(run.cell.manifest)


async def test_files_are_copied_during_the_tests_and_only_completed_after_them(stores):
    await stores.start()
    run = await stores.copied_run()
    assert stores.release.walk("") == {}

    stores.calls.clear()
    await run.finish()

    stores.assert_released(run.cell.manifest)
    assert stores.calls["CompleteMultipartUpload"] == len(run.cell.manifest.files)
    assert stores.calls["UploadPartCopy"] == stores.calls["AbortMultipartUpload"] == 0


@slow
@pytest.mark.parametrize(
    "end", ["failed", "cancelled", "cancelled on GitHub", "deleted", "discarded"]
)
async def test_the_uploads_of_a_run_that_will_not_ship_are_aborted(stores, end):
    world = await stores.start()
    run = await stores.copied_run()

    if end == "failed":
        run.cell.test("gfx1151", "failure")
    elif end == "cancelled":
        await cancel_build(world.context, await run.build(), "Not needed.")
    elif end == "cancelled on GitHub":
        run.run.cancel("acme")
    elif end == "deleted":
        world.repo.runs.remove(run.run)
        await world.skip(MINUTES_OF_TESTS * 60)
        await world.skip(preparing.LOOK_SECONDS)
    else:
        await hold(world)
        await run.finish()
        assert await states(world) == ["held"]
        assert stores.open
        await holds.discard(world.context, REPOSITORY, run.run.id, decision(world))
    await world.skip(60)

    assert stores.open == []
    assert stores.release.walk("torch") == {}


@slow
async def test_a_new_attempts_files_replace_the_uploads_of_the_old_ones(stores):
    world = await stores.start()
    run = await stores.copied_run()
    old, old_uploads = run.cell.manifest, stores.uploads()
    await hold(world)
    await run.finish()

    run.cell.job().rerun()
    await stores.build(run)

    assert [file.name for file in old.files] == [file.name for file in run.cell.manifest.files]
    assert old.files[0].sha256 != run.cell.manifest.files[0].sha256
    assert len(stores.open) == len(old.files)
    assert not [each for each in stores.uploads() if each in old_uploads]
    await run.finish()
    await hold(world, on=False)
    stores.assert_released(run.cell.manifest)


@slow
async def test_only_the_blocked_cells_uploads_are_aborted(stores):
    world = await stores.start(adding("channels.fanout", 'scope = "cell"', ONE_STORE))
    run = await stores.build(await world.fan_out(event="schedule"))
    good, bad = run.cells
    assert len(stores.open) == len({f.name for each in run.cells for f in each.manifest.files})

    bad.play(failing=["gfx1151"])
    await world.skip(MINUTES_OF_TESTS * 60)

    assert stores.open == keys_of(good.manifest)
    await run.finish()
    stores.assert_released(good.manifest)


@slow
@pytest.mark.parametrize("fate", ["aborted", "given another part"])
async def test_an_upload_that_is_gone_or_changed_is_copied_afresh(stores, minio, fate):
    await stores.start()
    run = await stores.copied_run()
    upload = stores.uploads()[0]
    if fate == "aborted":
        minio.client.abort_multipart_upload(**upload)
    else:
        minio.client.upload_part(**upload, PartNumber=1, Body=b"other bytes")

    stores.calls.clear()
    await run.finish()

    stores.assert_released(run.cell.manifest)
    assert stores.calls["UploadPartCopy"] == 1


@slow
@pytest.mark.parametrize("when", ["before its copy", "after its copy"])
@pytest.mark.parametrize("put_back", [False, True])
async def test_a_staged_file_that_changes_never_ships_other_bytes(stores, minio, when, put_back):
    world, saved = await stores.start(), {}

    def overwrite(key):
        with lock:
            if not saved:
                at = {"Bucket": stores.bucket.name, "Key": key}
                saved.update(at, Body=minio.client.get_object(**at)["Body"].read())
                minio.client.put_object(**at, Body=bytes(len(saved["Body"])))

    run, lock = await world.new_ref(), threading.Lock()
    if when == "before its copy":
        aws.client("s3").meta.events.register(
            "provide-client-params.s3.UploadPartCopy",
            lambda params, **_: overwrite(params["CopySource"]["Key"]),
        )
    await stores.build(run)
    manifest = run.cell.manifest
    overwrite(manifest.location.removeprefix(stores.bucket.store) + manifest.files[0].name)
    assert len(stores.open) == len(manifest.files) - (when == "before its copy")
    if put_back:
        minio.client.put_object(**saved)
    await run.finish()

    if put_back:
        stores.assert_released(manifest)
    else:
        assert await states(world) == ["refused"]
        assert stores.release.walk("torch") == {}
        assert stores.open == []


@slow
async def test_a_file_that_another_tool_uploads_meanwhile_is_not_overwritten(stores):
    world = await stores.start()
    run = await stores.copied_run()
    stores.release.put(name := key_of(run.cell.manifest.files[0]), b"theirs")

    await run.finish()

    assert await states(world) == ["conflict"]
    assert (stores.release.read(name).data, stores.open) == (b"theirs", [])


@slow
@pytest.mark.parametrize("failing", [(), ("gfx1151",)])
async def test_another_tools_uploads_are_left_alone_even_under_the_same_names(
    stores, minio, failing
):
    await stores.start()
    run = await stores.copied_run()
    keys = [*stores.open[:2], "nightly/theirs.whl"]
    for key in keys:
        at = {"Bucket": stores.bucket.name, "Key": key}
        at["UploadId"] = minio.client.create_multipart_upload(**at)["UploadId"]
        if key == keys[0]:
            minio.client.upload_part(**at, PartNumber=1, Body=b"their part")

    await run.finish(failing)

    assert stores.open == sorted(keys)


@slow
@pytest.mark.parametrize("why", ["untrusted actor", "other branch", "pull request", "shadow"])
async def test_nothing_is_copied_for_a_run_that_could_not_be_released(stores, why):
    world = await stores.start(ONE_STORE, shadow=why == "shadow")
    world.repo.push("side")
    how = {
        "untrusted actor": {"event": "workflow_dispatch", "actor": "stranger"},
        "other branch": {"event": "push", "branch": "side"},
        "pull request": {"event": "pull_request"},
        "shadow": {"event": "schedule"},
    }
    run = await stores.build(await world.fan_out(**how[why]))
    assert why == "pull request" or (await run.build()).verdict.cells[0].manifests
    await run.finish()

    assert stores.calls["CreateMultipartUpload"] == 0


@slow
@pytest.mark.parametrize("database", ["kept", "restored", "lost"])
@pytest.mark.parametrize("failing", [(), ("gfx1151",)])
async def test_no_upload_outlives_a_restart(stores, database, failing):
    world = await stores.start()
    run = await world.new_ref()
    back_up(world)
    await stores.build(run)
    assert stores.open
    if database == "kept":
        back_up(world)
    staged._checked.clear()
    await restart(world, restored=database != "lost")

    stores.calls.clear()
    await run.finish(failing)

    assert stores.open == []
    if not failing:
        stores.assert_released(run.cell.manifest)
        assert database != "kept" or stores.calls["UploadPartCopy"] == 0


@slow
async def test_no_upload_outlives_a_run_whose_record_is_lost_for_good(stores):
    world = await stores.start()
    run = await stores.build(await world.fan_out(event="schedule"))
    assert stores.open
    run.check.output = {"title": "Running", "summary": "It has no copy of the build."}
    await restart(world, restored=False)

    await run.finish()

    assert (await run.build()).is_stand_in
    assert stores.open == []


@slow
@pytest.mark.parametrize("failing", [(), ("gfx1151",)])
async def test_a_replica_that_unfreezes_during_its_copy_leaves_no_open_upload(
    stores, monkeypatch, failing
):
    world = await stores.start()
    run = await stores.copied_run()
    key = StagedKey(REPOSITORY, (await run.build()).id)
    frozen, woken, copy = threading.Event(), threading.Event(), preparing.copy_ahead

    def freezing(store, files):
        made = copy(store, files)
        frozen.set()
        woken.wait()
        return made

    # The second replica began its turn before the first had recorded anything.
    first = await world.db.notes.get(preparing.COPIES, key.build_id)
    await world.db.notes.delete(preparing.COPIES, key.build_id)
    monkeypatch.setattr(preparing, "copy_ahead", freezing)
    second = asyncio.create_task(preparing.prepare_files(world.context, key, []))
    try:
        await until(frozen.is_set)
        await world.db.notes.put(preparing.COPIES, key.build_id, "", first)
        assert len(stores.open) == 2 * len(run.cell.manifest.files)
        await run.finish(failing)
    finally:
        woken.set()
    assert await second == 0
    assert await preparing.prepare_files(world.context, key, []) is None

    assert stores.open == []
    if not failing:
        stores.assert_released(run.cell.manifest)


@slow
async def test_a_server_killed_amid_its_copies_leaves_no_upload(stores, minio):
    world = await stores.start()
    run = await world.new_ref()
    await world.stop()
    with (
        delaying(minio.endpoint, 0.3) as url,
        ServerProcess(world.rig, AWS_ENDPOINT_URL=url) as server,
    ):
        await server.listening()
        world.github.webhook_url = f"{server.url}/webhook"
        run.cell.play(only=["gfx1151"])
        await world.github.delivered()
        async with open_database(Settings(world.environ)) as db:
            await db.work.wake(Wake(RunKey(REPOSITORY, run.run.id), READ))
        await until(lambda: stores.open, pause=0.01)
    parts = [minio.client.list_parts(**each).get("Parts") for each in stores.uploads()]
    assert not all(parts)

    await world.start_server()
    await world.skip(3600)
    await run.finish(failing=["gfx94X"])

    assert stores.open == []
