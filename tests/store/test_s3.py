import hashlib
import io
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import pytest
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

from bot.errors import Unavailable
from bot.files import MIB
from bot.index.audit import audit
from bot.index.records import receipts
from bot.index.staged import copy_ahead, placed
from bot.sandbox.wheels import make_wheel
from bot.store import probe
from bot.store import s3 as s3_module
from bot.store.base import in_parallel
from bot.store.probe import ignored_guards
from bot.store.urls import open_store
from tests.support.http_stub import serving
from tests.support.releases import NEW, OLD, TAG

HOST = f"torch-{NEW}-{TAG}.whl"


def test_a_multipart_upload_is_linked_by_the_hash_of_the_whole_file(s3, monkeypatch):
    for limit in ("MAX_PUT", "COPY_PART", "UPLOAD_PART"):
        monkeypatch.setattr(s3_module, limit, 5 * MIB)
    dist = s3.build()
    big = make_wheel(dist, "triton", "3.0", size=11 * MIB)
    manifest = s3.stage(dist)
    forged = manifest.replace(files=tuple(f.replace(sha256="0" * 64) for f in manifest.files))
    assert len(s3.prepare(forged).problems) == len(manifest.files)

    s3.promote(manifest)

    assert manifest.files[-1].etag.endswith('-3"')
    assert s3.release.stat(big.name).etag.endswith('-3"')
    assert s3.links("triton")[0].sha256 == hashlib.sha256(big.read_bytes()).hexdigest()
    assert audit(s3.destination, deep=True) == []


@pytest.mark.parametrize("size", [1, 256 * MIB, 5 * 1024**3 + 1, 5 * 1024**4])
def test_parts_cover_any_size_within_the_limits_of_s3(size):
    ranges = s3_module.part_ranges(size, s3_module.COPY_PART)
    assert [start for start, _ in ranges] == [0] + [end for _, end in ranges[:-1]]
    assert ranges[-1][1] == size
    assert len(ranges) <= 10_000
    assert all(5 * MIB <= end - start <= 5 * 1000**3 for start, end in ranges[:-1])


def test_a_promotions_calls_do_not_grow_with_the_number_of_stored_files(s3, on_s3):
    calls, listed = [], []
    on_s3("before-call.s3", lambda model, **_: calls.append(model.name))
    on_s3(
        "provide-client-params.s3.ListObjectsV2",
        lambda params, **_: listed.append(params["Prefix"]),
    )

    def calls_for(version):
        manifest = s3.staged(version)
        calls.clear()
        listed.clear()
        s3.promote(manifest)
        return sorted(calls)

    calls_for("2.1.0")
    few = calls_for("2.2.0")
    for store in (s3.release, open_store(s3.staging)):
        in_parallel(lambda n, store=store: store.put(f"old-{n}-py3-none-any.whl", b""), range(50))
    assert calls_for("2.3.0") == few
    assert listed == ["whl/_wheelgate/catalog/2.3.0+"]


def test_memory_does_not_grow_with_a_wheel(site):
    dist = site.build()
    make_wheel(dist, "triton", "3.0", size=40 * MIB)
    site.promote(site.staged(OLD))
    tracemalloc.start()
    try:
        site.promote(site.stage(dist))
        assert audit(site.destination, deep=True) == []
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()


def test_a_promotion_downloads_only_the_end_of_a_wheel(s3, on_s3):
    manifest, sizes = s3.staged(size=2 * MIB), []
    on_s3(
        "after-call.s3.GetObject", lambda parsed, **_: sizes.append(parsed.get("ContentLength", 0))
    )
    s3.promote(manifest)
    records = 8 * 1024
    assert 0 < sum(sizes) <= len(manifest.files) * 64 * 1024 + records


@pytest.mark.parametrize(
    "operation", ["CreateMultipartUpload", "UploadPartCopy", "CompleteMultipartUpload", "PutObject"]
)
def test_a_write_whose_answer_is_lost_is_no_conflict_and_leaves_no_upload(
    s3, on_s3, operation, minio, bucket
):
    plan, repeats = s3.prepare(s3.staged()), []

    def send_again(attempts, **_):
        repeats.append(attempts > 1)
        return 0 if attempts == 1 else None

    on_s3(f"needs-retry.s3.{operation}", send_again)
    receipt = s3.publish(plan)

    assert any(repeats)
    assert receipts(s3.destination) == [receipt]
    assert audit(s3.destination, deep=True) == minio.open_uploads(bucket) == []


def test_a_copy_that_fails_after_a_lost_answer_leaves_no_upload(on_s3, minio, bucket):
    on_s3("needs-retry.s3.CreateMultipartUpload", lambda attempts, **_: 0 if attempts < 2 else None)

    assert ignored_guards(open_store(bucket.store)) == []  # It tries a copy that must fail.
    assert minio.open_uploads(bucket) == []


@pytest.mark.parametrize("operation", ["CompleteMultipartUpload", "PutObject"])
def test_a_race_answered_with_409_is_tried_again(s3, on_s3, operation, minio, bucket):
    plan, refused = s3.prepare(s3.staged()), set()

    def conflict_once(request, **_):
        key = request.url.partition("?")[0]
        if key in refused or "If-None-Match" not in request.headers:
            return None
        refused.add(key)
        body = io.BytesIO(b"<Error><Code>ConditionalRequestConflict</Code></Error>")
        return AWSResponse(request.url, 409, {}, HTTPResponse(body, preload_content=False))

    on_s3(f"before-send.s3.{operation}", conflict_once)
    receipt = s3.publish(plan)

    assert len(refused) >= 3
    assert receipts(s3.destination) == [receipt]
    assert audit(s3.destination) == minio.open_uploads(bucket) == []


def test_uploads_that_a_dead_promotion_left_are_aborted_and_no_others(s3, minio, bucket):
    plan, client = s3.prepare(s3.staged()), minio.client

    def die(key):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        s3.publish(plan, "4711-00000001", after_write=die)
    ours, empty, shared = plan.items[:3]
    store = open_store(s3.destination.home)
    store.copy_ahead(ours.source, ours.wheel.name, ours.info, ours.key, ours.sha256)
    for key in (empty.key, "theirs.whl", shared.key):
        at = {"Bucket": bucket.name, "Key": f"whl/{key}"}
        at["UploadId"] = client.create_multipart_upload(**at)["UploadId"]
    client.upload_part(**at, PartNumber=1, Body=b"another tool's part")

    s3.publish(plan, "4711-00000001")

    assert sorted(minio.open_uploads(bucket)) == sorted([f"whl/{shared.key}", "whl/theirs.whl"])


def test_a_promotion_that_was_not_interrupted_aborts_nothing(s3, minio, bucket):
    minio.client.create_multipart_upload(Bucket=bucket.name, Key=f"whl/{HOST}")
    s3.promote(s3.staged())
    assert minio.open_uploads(bucket) == [f"whl/{HOST}"]


def test_files_are_cached_for_good_and_pages_are_not(s3, minio, bucket):
    s3.promote(s3.staged())

    def headers(key):
        head = minio.client.head_object(Bucket=bucket.name, Key=f"whl/{key}")
        return head["ContentType"].partition(";")[0], head["CacheControl"].split()[-1]

    assert headers(HOST) == ("application/zip", "immutable")
    assert headers(f"{HOST}.metadata") == ("text/plain", "immutable")
    assert headers("torch/") == headers("torch/index.html") == ("text/html", "no-cache")


def test_a_refused_invalidation_is_a_warning_in_the_receipt_and_a_rebuild_repeats_it(
    s3, monkeypatch
):
    s3.destination = replace(s3.destination, url="http://127.0.0.1/nightly/", cloudfront="E123")
    manifest, path = s3.staged(), "/2020-05-31/distribution/E123/invalidation"
    with serving({path: (403, b"<Error><Code>AccessDenied</Code></Error>")}) as cloudfront:
        monkeypatch.setenv("AWS_ENDPOINT_URL_CLOUDFRONT", cloudfront.url)
        s3.promote(manifest)
        (receipt,) = receipts(s3.destination)
        assert "E123 failed: AccessDenied" in receipt.warnings[0]

        cloudfront.answers[path] = (201, b"<Invalidation><Id>I1</Id></Invalidation>")
        assert audit(s3.destination, rebuild=True) == []
        assert len(cloudfront.bodies) == 2
        assert s3.promote(s3.staged(OLD)).warnings == ()
    assert b"<Path>/nightly/torch/</Path><Path>/nightly/torch/index.html<" in cloudfront.bodies[-1]


def test_trouble_with_s3_is_one_line_and_never_taken_for_an_absent_file(s3, monkeypatch):
    manifest = s3.staged()
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        open_store("s3://no-such-bucket/").read("x")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(Unavailable, match="Check the AWS credentials"):
        s3.prepare(manifest)


def test_directory_stores_do_not_load_boto3():
    code = "import sys, bot.index.records, bot.index.staging; print('boto3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_only_a_large_body_is_sent_with_expect_100_continue(s3):
    store, asked = s3.release, []

    def note(request, **_):
        asked.append("Expect" in request.headers)

    store._s3.meta.events.register("before-send.s3.PutObject", note)
    try:
        store.put("small", b"x")
        store.put("large", bytes(100_000))
    finally:
        store._s3.meta.events.unregister("before-send.s3.PutObject", note)

    assert asked == [False, True]
    assert store.read("small").data == b"x"


@pytest.mark.parametrize("kind", ["s3", "directory"])
def test_a_conditional_write_returns_the_etag_for_the_next_one(bucket, tmp_path, kind):
    store = open_store(bucket.store if kind == "s3" else tmp_path.as_uri())
    first = store.swap("record.json", b"1", None)
    assert store.swap("record.json", b"2", first) == store.read("record.json").etag != first


def test_an_upload_of_another_builds_bytes_is_not_completed(s3):
    old, new = (s3.staged(salt=salt) for salt in "ab")
    uploads = copy_ahead(s3.release, placed([old], s3.destination))
    plan = s3.prepare(new)
    assert {item.key for item in plan.items} == {key for key in uploads if uploads[key]}

    s3.publish(plan, ahead=uploads)

    for item in plan.items:
        assert hashlib.sha256(s3.release.read(item.key).data).hexdigest() == item.sha256


def test_a_probe_aborts_the_upload_of_one_that_was_killed(s3, minio):
    store, folder = s3.release, f"{probe.FOLDER}killed/"
    store.put(f"{folder}source", b"wheelgate doctor")
    minio.client.create_multipart_upload(Bucket=store.bucket, Key=f"{store.prefix}{folder}target")

    assert probe.ignored_guards(store) == []
    assert minio.open_uploads(SimpleNamespace(name=store.bucket)) == []
