"""The files of config/ and the examples in the docs, made fit to run."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import boto3
import pytest
from botocore.config import Config

from bot.examples import example
from tests.support.minio import KEY, SECRET

ROOT = Path(__file__).parents[2]


def tool(name):
    """The path of a program. Without it, the test is skipped."""
    folders = [str(ROOT / ".tools" / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"{name} is absent")


def blocks(page, language):
    """The fenced examples of a page of the docs."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)


def commands(page, name):
    """The arguments of each `wheelgate NAME` in a page's shell examples."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = (shlex.split(line, comments=True) for line in lines)
    return [each[1:] for each in words if each[:2] == ["wheelgate", name]]


def iam(name, bucket):
    return json.loads(example(f"iam/{name}.json").replace("example-wheels", bucket.name))


def role(minio, policy):
    """AWS settings for a session that MinIO holds to an IAM policy."""
    sts = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
        "sts", endpoint_url=minio.endpoint, config=Config(proxies={})
    )
    keys = sts.assume_role(
        RoleArn="arn:minio:iam:::role/test", RoleSessionName="test", Policy=json.dumps(policy)
    )["Credentials"]
    return minio.environment | {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }


def assume(monkeypatch, minio, policy):
    """Hold this process, and those that it starts, to an IAM policy."""
    for name, value in role(minio, policy).items():
        monkeypatch.setenv(name, value)
