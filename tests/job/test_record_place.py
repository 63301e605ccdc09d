"""Where a job's records go under the Action."""

import pytest

from handlers.job.actions import RECORDS, RecordPlace


@pytest.mark.parametrize(
    ("given", "warns"),
    [
        (None, False),
        ("/records/", False),
        ("/records/wheelgate-evidence.json", False),
        ("evidence.json", True),
    ],
)
def test_a_record_that_the_upload_step_would_miss_gets_a_warning(monkeypatch, capsys, given, warns):
    monkeypatch.setenv(RECORDS, "/records")

    RecordPlace(given, "--out")

    assert ("upload step does not see --out" in capsys.readouterr().err) == warns
