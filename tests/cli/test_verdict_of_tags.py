"""`verdict` on a run of one tag."""

import json

import pytest

from tests.support.extension import EXTENSION, TAG, facts_of, green_run, terms_of
from tests.support.policies import changed

BY_JOBS = changed("require_evidence = true", "", EXTENSION)
NAMING_THE_REF = BY_JOBS.replace("cu{cuda} /", "cu{cuda} {ref} /")


@pytest.mark.parametrize(
    ("policy", "flags", "status"),
    [(NAMING_THE_REF, [], 0), (BY_JOBS, ["--ref", TAG], 0), (BY_JOBS, [], 2)],
    ids=["named", "given", "unknown"],
)
def test_the_tag_comes_from_job_names_or_the_ref_option_is_required(
    wheelgate, tmp_path, policy, flags, status
):
    jobs = [job.model_dump(mode="json") for job in facts_of(green_run(terms_of(policy))).jobs]
    (tmp_path / "jobs.json").write_text(json.dumps({"total_count": len(jobs), "jobs": jobs}))
    (tmp_path / "policy.toml").write_text(policy)
    names = ["--policy", tmp_path / "policy.toml", "--channel=stable", "--workflow=wheels"]

    assert wheelgate("verdict", tmp_path / "jobs.json", *names, *flags).status == status
