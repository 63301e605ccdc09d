"""A real S3 server on loopback: pytest fixtures, and `running_minio` for scripts."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path

import pytest

KEY, SECRET = "dummykey", "dummysecret"


def find_minio():
    tools = Path(__file__).parents[2] / ".tools" / "bin"
    return shutil.which("minio", path=tools) or shutil.which("minio")


@dataclass
class Minio:
    endpoint: str
    directory: Path

    @property
    def environment(self):
        """Settings that send every AWS client to this server, and nowhere else."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    @cached_property
    def client(self):
        import boto3
        from botocore.config import Config

        return boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint, config=Config(proxies={}, max_pool_connections=32)
        )

    def new_bucket(self):
        """An empty bucket that anyone may read, as a package index is."""
        name = f"b{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        statement = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"],
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self.client.put_bucket_policy(Bucket=name, Policy=policy)
        return Bucket(name, f"s3://{name}/", f"{self.endpoint}/{name}/")

    def open_uploads(self, bucket):
        """The keys of a bucket's unfinished uploads. MinIO lists those of every bucket."""
        keys = []
        for each in self.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads", []):
            with suppress(self.client.exceptions.NoSuchUpload):
                upload = {"Key": each["Key"], "UploadId": each["UploadId"]}
                self.client.list_parts(Bucket=bucket.name, **upload)
                keys.append(each["Key"])
        return keys


@dataclass(frozen=True)
class Bucket:
    name: str
    store: str
    url: str


def use_environment(minio, patch):
    """Replace every AWS setting of this process by the server's."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in minio.environment.items():
        patch.setenv(name, value)


@contextmanager
def running_minio():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="minio-") as scratch:
        data, log = Path(scratch, "data"), Path(scratch, "log")
        settings = {
            "HOME": scratch,
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [find_minio(), "server", "--quiet", "--address", f"127.0.0.1:{port}", data]
        with log.open("w") as output:
            server = subprocess.Popen(command, env=settings, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 60
            while not _ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"MinIO did not start: {log.read_text()}")
                time.sleep(0.05)
            yield Minio(f"http://127.0.0.1:{port}", data)
        finally:
            server.kill()
            server.wait()


def _ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture(scope="session")
def minio():
    if not find_minio():
        pytest.skip("MinIO is not installed: put minio in .tools/bin or on PATH")
    with running_minio() as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """A new bucket, with this process's AWS settings pointed at its server."""
    use_environment(minio, monkeypatch)
    return minio.new_bucket()
