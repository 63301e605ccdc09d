"""A bucket's objects as plain data, and back. A wheel is kept as the texts in its archive."""

import base64
import hashlib
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

BUCKET = "released"
"""The ids of promotions and policies are hashes of texts that hold this name."""
STORE = f"s3://{BUCKET}/"


def keys(minio, prefix=""):
    pages = minio.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
    return sorted(entry["Key"] for page in pages for entry in page.get("Contents", []))


def read(minio, key):
    return minio.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()


def save(minio, wanted=lambda key: True):
    objects, first_with = {}, {}
    for key in filter(wanted, keys(minio)):
        answer = minio.client.get_object(Bucket=BUCKET, Key=key)
        data = answer["Body"].read()
        entry = objects[key] = {"type": answer["ContentType"]}
        if answer["Metadata"]:
            entry["metadata"] = answer["Metadata"]
        if first_with.setdefault(data, key) != key:
            entry["same_as"] = first_with[data]
        elif key.endswith(".whl"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                entry["zip"] = {name: archive.read(name).decode() for name in archive.namelist()}
        elif key.endswith(".tar.gz"):
            entry["base64"] = base64.b64encode(data).decode()
        else:
            entry["text"] = data.decode()
        assert _content(objects, key) == data, f"{key} would not be restored as it is"
    return objects


def restore(minio, objects):
    """Make the bucket hold these objects and no others."""
    _empty_bucket(minio)

    def put(key):
        entry, data = objects[key], _content(objects, key)
        # S3 has the hash of a staged wheel. That of a released one is in its metadata.
        if key.endswith((".whl", ".tar.gz")) and "metadata" not in entry:
            extra = {"ChecksumSHA256": base64.b64encode(hashlib.sha256(data).digest()).decode()}
        else:
            extra = {"Metadata": entry.get("metadata", {})}
        minio.client.put_object(
            Bucket=BUCKET, Key=key, Body=data, ContentType=entry["type"], **extra
        )

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(put, objects))


def _content(objects, key):
    entry = objects[objects[key].get("same_as", key)]
    if "text" in entry:
        return entry["text"].encode()
    if "base64" in entry:
        return base64.b64decode(entry["base64"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in entry["zip"].items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, text)
    return buffer.getvalue()


def _empty_bucket(minio):
    client = minio.client
    if BUCKET not in [bucket["Name"] for bucket in client.list_buckets()["Buckets"]]:
        client.create_bucket(Bucket=BUCKET)
        public = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:GetObject",
            "Resource": f"arn:aws:s3:::{BUCKET}/*",
        }
        policy = {"Version": "2012-10-17", "Statement": [public]}
        client.put_bucket_policy(Bucket=BUCKET, Policy=json.dumps(policy))
    while found := keys(minio):
        client.delete_objects(Bucket=BUCKET, Delete={"Objects": [{"Key": key} for key in found]})
