import os

import pytest

from bot.store import aws


@pytest.mark.parametrize(
    ("region", "default", "used"),
    [
        ("eu-south-1", None, "eu-south-1"),
        ("eu-south-1", "us-west-2", "eu-south-1"),
        ("", "us-west-2", "us-west-2"),
    ],
)
def test_aws_region_comes_before_the_default_region(monkeypatch, region, default, used):
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    if default:
        monkeypatch.setenv("AWS_DEFAULT_REGION", default)

    assert aws.client("s3").meta.region_name == used
