import pytest

from tests.released import saved_database
from tests.support.minio import use_environment


@pytest.fixture(scope="module")
def s3(minio):
    """MinIO, with this process's AWS settings pointed at it for a whole module."""
    with pytest.MonkeyPatch.context() as patch:
        use_environment(minio, patch)
        yield minio


@pytest.fixture(scope="module", params=saved_database.KINDS)
def empty_database(request, tmp_path_factory):
    """The URL of one of each kind, for a module's tests to share."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp('database') / 'wheelgate.sqlite'}"
    return request.getfixturevalue("postgres").new_database()
