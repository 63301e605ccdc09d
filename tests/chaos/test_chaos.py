"""The short form. `python -m tests.chaos` is the long one."""

import pytest

from tests.chaos.storm import storm


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize("setup", ["postgres", "sqlite"])
async def test_kills_and_faults_lose_nothing_and_double_nothing(request, tmp_path, minio, setup):
    postgres = request.getfixturevalue("postgres") if setup == "postgres" else None

    outcome = await storm(tmp_path, minio, postgres, kills=2, seed=1)

    assert outcome.violations == []
    assert 0 < outcome.counts["green"] < outcome.counts["cells"] == 8
    for each in ("GitHub faults", "S3 faults", "pip installs", "kills amid a release", "restores"):
        assert outcome.counts[each], each
