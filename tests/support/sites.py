import pytest

from bot.store import aws
from tests.support.releases import directory_site, s3_site
from tests.support.retention_pass import open_retention


@pytest.fixture
def local(tmp_path):
    return directory_site(tmp_path)


@pytest.fixture
def s3(tmp_path, minio, bucket):
    return s3_site(tmp_path, minio.new_bucket(), bucket)


@pytest.fixture(params=["local", "s3"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def on_s3(s3):
    """Hooks a function into an event of the product's own S3 client, for one test."""
    events, hooked = aws.client("s3").meta.events, []

    def hook(event, handler):
        events.register_first(event, handler)
        hooked.append((event, handler))

    yield hook
    for event, handler in hooked:
        events.unregister(event, handler)


@pytest.fixture
async def expire(tmp_path):
    """Takes a pass of retention, under `release_days = 30`: `await expire(site, day)`."""
    async with open_retention(tmp_path / "server") as expire:
        yield expire
