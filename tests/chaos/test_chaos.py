"""A short chaos run. `python -m tests.chaos` runs the long one."""

import pytest

from tests.chaos.freezes import freezes
from tests.chaos.storm import storm


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize("setup", ["postgres", "sqlite"])
async def test_kills_and_faults_neither_lose_nor_duplicate_work(request, tmp_path, minio, setup):
    postgres = request.getfixturevalue("postgres") if setup == "postgres" else None

    outcome = await storm(tmp_path, minio, postgres, kills=2, seed=1)

    assert outcome.violations == []
    assert 0 < outcome.counts["green"] < outcome.counts["cells"] == 8
    for each in ("GitHub faults", "S3 faults", "pip installs", "kills amid a release", "restores"):
        assert outcome.counts[each], each


@pytest.mark.usefixtures("bucket")
async def test_a_replica_that_wakes_from_a_freeze_does_no_harm(tmp_path, minio, postgres):
    outcome = await freezes(tmp_path, minio, postgres, rounds=3, seed=1)

    assert outcome.violations == []
    for each in ("retention", "an onward promotion", "a known-good update"):
        assert outcome.counts[f"freezes amid {each}"] == 1, each
    for each in ("takeovers", "yanks", "releases removed", "multipart uploads", "pip installs"):
        assert outcome.counts[each], each
