"""Every policy that 4b1bd8c took is still taken, and means the same."""

import pytest

from tests.released import saved
from tests.released.calls import call
from tests.released.growth import lost_values, without
from tests.released.surface.policy_keys import allows_all_of, read_keys


@pytest.fixture(scope="module")
def keys():
    return saved.surface("policy-keys"), read_keys()


def test_every_policy_key_stays_with_its_default(keys):
    old, new = keys
    defaults = {path: without("forms", without("required", key)) for path, key in old.items()}

    # Its first default took a failed install for the infrastructure's fault.
    assert [each for each in lost_values(defaults, new) if "setup_steps" not in each] == []


def test_every_policy_key_takes_the_values_that_it_did(keys):
    old, new = keys
    refused = [
        (path, form)
        for path in old.keys() & new.keys()
        for form in old[path]["forms"]
        if not any(allows_all_of(each, form) for each in new[path]["forms"])
    ]

    assert refused == []


def test_no_table_of_a_policy_requires_more_than_it_did(keys):
    old, new = keys
    tables = {""} | {path for path in old if any(f["type"] == "object" for f in old[path]["forms"])}
    required = [p for p, key in new.items() if "required" in key and p.rpartition(".")[0] in tables]

    assert [path for path in required if "required" not in old.get(path, {})] == []


@pytest.mark.parametrize(
    ("flags", "plan"), saved.surface("plans").items(), ids=saved.surface("plans")
)
def test_a_policy_with_every_key_loads_and_plans_the_same_runs(flags, plan):
    result = call(f"plan --policy '{saved.FOLDER}/surface/every-key.toml' {flags}")

    assert (result.status, result.err) == (0, "")
    assert lost_values(plan, result.json) == []
